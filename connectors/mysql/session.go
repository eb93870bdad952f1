package mysql

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

const connectTimeout = 8 * time.Second

// sessionSettings make every session behave alike, whatever the server's
// defaults. By the write timeout, the server ends the read of a client that is
// frozen or cut off, and frees its locks. MySQL 8.0 needs about 50 MB to plan 1,000 keys
// that share their first column, and with less it scans the table for them.
const sessionSettings = `SET NAMES utf8mb4, time_zone = '+00:00', autocommit = 1, completion_type = 0,
	sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION',
	sql_select_limit = 18446744073709551615, sql_auto_is_null = 0, sql_safe_updates = 0, sql_big_selects = 1,
	net_write_timeout = 60, lock_wait_timeout = 60, sql_quote_show_create = 1,
	max_sort_length = 16384, sort_buffer_size = CAST(CAST(GREATEST(@@sort_buffer_size, 8388608) AS UNSIGNED) AS UNSIGNED)
	/*!80003 , transaction_isolation = 'REPEATABLE-READ', max_execution_time = 0, information_schema_stats_expiry = 0,
		range_optimizer_max_mem_size = 268435456 */
	/*!80030 , show_gipk_in_create_table_and_information_schema = ON */
	/*M! , tx_isolation = 'REPEATABLE-READ', max_statement_time = 0, idle_transaction_timeout = 0, idle_readonly_transaction_timeout = 0,
		check_constraint_checks = 1 */
	/*M!100318 , in_predicate_conversion_threshold = 0 */ /*M!101001 , explicit_defaults_for_timestamp = 1 */`

// session is one connection to the server, for one goroutine at a time. Its
// methods return errors that have been through [classify].
type session struct {
	flavor
	client *client.Conn
	socket net.Conn
	// server is the name of the server that it reached.
	server    string
	encrypted bool
	broken    bool
	idleSince time.Time
	// fence is the one that its writes must pass, or nil.
	fence *fence
}

// during runs work, and cuts the connection under it if ctx ends.
func (s *session) during(ctx context.Context, work func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = s.socket.Close() })
	err := work()
	if !stop() {
		s.broken = true
		if err != nil {
			return ctx.Err()
		}
	}
	return err
}

func (s *session) ping(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	return s.during(ctx, s.client.Ping) == nil && !s.broken
}

func (s *session) close() {
	if !s.broken {
		_ = s.client.Quit() // so that the server logs no aborted connection
	}
	_ = s.socket.Close()
}

// check classifies an error of the client library, and notes a lost connection.
func (s *session) check(err error) error {
	err = classify(err)
	s.broken = s.broken || connectors.IsTransient(err)
	return err
}

// exec runs a statement that returns no rows.
func (s *session) exec(statement string) error {
	_, err := s.client.Execute(statement)
	return s.check(err)
}

// change is exec, and counts the rows that the statement changed.
func (s *session) change(statement string) (uint64, error) {
	result, err := s.client.Execute(statement)
	if err != nil {
		return 0, s.check(err)
	}
	return result.AffectedRows, nil
}

// rows reads a small result as text, with NULL as the empty string.
func (s *session) rows(query string) ([][]string, error) {
	var rows [][]string
	err := s.stream(query, func(cells []wire.FieldValue) error {
		row := make([]string, len(cells))
		for i := range cells {
			row[i] = cellText(&cells[i])
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// stream calls each for every row, whose cells are valid only during the call.
// An error from each is returned as it is.
func (s *session) stream(query string, each client.SelectPerRowCallback) error {
	return s.streamFrom(each, func(each client.SelectPerRowCallback) error {
		return s.client.ExecuteSelectStreaming(query, new(wire.Result), each, nil)
	})
}

func (s *session) streamFrom(each client.SelectPerRowCallback, run func(client.SelectPerRowCallback) error) error {
	var stopped error
	err := run(func(cells []wire.FieldValue) error {
		stopped = each(cells)
		return stopped
	})
	if stopped != nil {
		s.broken = true // the rest of the result is unread
		return stopped
	}
	return s.check(err)
}

// globals reads the named entries of SHOW GLOBAL VARIABLES or STATUS.
func (s *session) globals(list string, names ...string) (map[string]string, error) {
	rows, err := s.rows(fmt.Sprintf("SHOW GLOBAL %s WHERE Variable_name IN ('%s')", list, strings.Join(names, "', '")))
	values := make(map[string]string, len(rows))
	for _, row := range rows {
		values[row[0]] = row[1]
	}
	return values, err
}

func cellText(cell *wire.FieldValue) string {
	switch cell.Type {
	case wire.FieldValueTypeNull:
		return ""
	case wire.FieldValueTypeString:
		return string(cell.AsString())
	case wire.FieldValueTypeFloat:
		return strconv.FormatFloat(cell.AsFloat64(), 'e', -1, 64)
	default:
		return cell.String()
	}
}
