package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"

	"modernc.org/sqlite"

	"tap/connectors"
)

// describer is the driver's connection, which can prepare a query without running it.
type describer interface {
	ColumnInfo(query string) ([]sqlite.ColumnInfo, error)
}

func (rd *reader) DescribeQuery(ctx context.Context, query string) ([]connectors.Column, error) {
	columns, _, err := rd.prepareQuery(ctx, query)
	return columns, err
}

func (rd *reader) Query(ctx context.Context, query string, params []connectors.Value, batchRows int, emit func([]connectors.Record) error) error {
	columns, wrapped, err := rd.prepareQuery(ctx, query)
	if err != nil {
		return err
	}
	stored := make([]connectors.Value, len(params))
	for i, param := range params {
		stored[i] = plain(param)
		if param.Kind() == connectors.KindDecimal {
			// Text would compare as greater than any number that an expression gives.
			if number, err := new(codec).encodeNumber(param); err == nil {
				stored[i] = number
			}
		}
	}
	return rd.stream(ctx, newDecoder(connectors.Table{Columns: columns}, rd.zone), cmp.Or(batchRows, defaultBatchRows), emit, func(ctx context.Context, tx *sql.Tx) *result {
		return runQuery(ctx, tx, wrapped, arguments(stored)...)
	})
}

// prepareQuery describes a query, and wraps it to give its values as they are stored.
func (rd *reader) prepareQuery(ctx context.Context, query string) (columns []connectors.Column, wrapped string, err error) {
	if query, err = soleSelect(query); err != nil {
		return nil, "", err
	}
	session, err := rd.db.readers.Conn(ctx)
	if err != nil {
		return nil, "", explain(rd.db.path, err)
	}
	defer func() { _ = session.Close() }()
	// Preparing alone would use the schema that this connection last saw.
	if _, err := session.ExecContext(ctx, "SELECT 1 FROM sqlite_schema LIMIT 1"); err != nil {
		return nil, "", explain(rd.db.path, err)
	}
	err = session.Raw(func(raw any) error {
		infos, err := raw.(describer).ColumnInfo(query)
		if err != nil {
			return fmt.Errorf("query: %w", err)
		}
		aliases := make([]string, len(infos))
		for i, info := range infos {
			if connectors.ColumnIndex(columns, info.Name) >= 0 {
				return connectors.WithRemedy(fmt.Errorf("the query has two columns named %q", info.Name), "rename one with AS")
			}
			columns = append(columns, describeColumn(info.Name, info.DeclType))
			aliases[i] = strconv.Itoa(i)
		}
		wrapped = fmt.Sprintf("WITH %squery(%s) AS (%s) SELECT %s FROM %[1]squery t", hiddenPrefix, quoteAll(aliases), query, selectList(aliases))
		if _, err := raw.(describer).ColumnInfo(wrapped); err != nil {
			return errNotSelect()
		}
		return nil
	})
	return columns, wrapped, explain(rd.db.path, err)
}

// soleSelect trims the comments and semicolons around a query, and refuses any other statement.
func soleSelect(query string) (string, error) {
	tokens := tokenize(query)
	for len(tokens) > 0 && tokens[len(tokens)-1].is(";") {
		tokens = tokens[:len(tokens)-1]
	}
	if len(tokens) == 0 || !tokens[0].is("SELECT", "WITH", "VALUES") || findToken(tokens, ";", "\x00") >= 0 {
		return "", errNotSelect()
	}
	return span(query, tokens), nil
}

func errNotSelect() error {
	return connectors.WithRemedy(errors.New("a query is read-only, and must be one SELECT statement"), "begin it with SELECT or WITH, and remove whatever else it does")
}
