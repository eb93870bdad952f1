package helpers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dop251/goja"
	"golang.org/x/net/http/httpguts"

	"tap/connectors"
)

const defaultRequestTimeout = 30 * time.Second

// restRequest is one call of rest.get. Errors name only the host, since the rest
// of an address may hold a secret.
type restRequest struct {
	address *url.URL
	header  http.Header
	asText  bool
	timeout time.Duration
}

// restGet gives {code, data} for any HTTP status. A failure to get an answer is transient.
func (s *Set) restGet(args arguments) (any, error) {
	request, err := readRestRequest(args)
	if err != nil {
		return nil, err
	}
	var answer connectors.Record
	err = s.Row.Wait(func(ctx context.Context) (err error) {
		answer, err = request.send(ctx, s.ResponseBytes)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", request.address.Host, err)
	}
	return s.Bridge.Import(connectors.Object(answer)), nil
}

// readRestRequest reads (url, [headers], [returnType], [connectTimeout, readTimeout]).
func readRestRequest(args arguments) (restRequest, error) {
	request := restRequest{header: http.Header{}}
	address, err := args.text(0)
	if err != nil {
		return request, err
	}
	request.address, err = url.Parse(address)
	if err != nil || request.address.Host == "" || request.address.Scheme != "http" && request.address.Scheme != "https" {
		return request, errors.New("the address must be a valid URL that starts with http:// or https://")
	}
	for i := 1; i < len(args.Arguments); i++ {
		if err := request.readOption(args, i); err != nil {
			return request, err
		}
	}
	if request.timeout == 0 {
		request.timeout = defaultRequestTimeout
	}
	return request, nil
}

func (r *restRequest) readOption(args arguments, i int) error {
	if goja.IsNumber(args.Argument(i)) {
		timeout, err := args.milliseconds(i)
		r.timeout += timeout
		return err
	}
	v, err := args.value(i, connectors.KindObject, connectors.KindText, connectors.KindNull)
	switch {
	case err != nil || v.IsNull():
		return err
	case v.Kind() == connectors.KindObject:
		return r.addHeaders(v.Object())
	case !slices.Contains([]string{"array", "object", "string"}, v.Text()):
		return errors.New(`the return type must be "array", "object" or "string"`)
	default:
		r.asText = v.Text() == "string"
		return nil
	}
}

func (r *restRequest) addHeaders(headers connectors.Record) error {
	for i, name := range headers.Names {
		value := headers.Values[i]
		if value.IsNull() || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value.String()) {
			return fmt.Errorf("the header %q is null, or has a character that HTTP does not allow", name)
		}
		r.header.Set(name, value.String())
	}
	return nil
}

func (r restRequest) send(ctx context.Context, mostBytes int) (connectors.Record, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("no answer within %v", r.timeout))
	defer cancel()
	request := &http.Request{Method: http.MethodGet, URL: r.address, Header: r.header, Host: r.header.Get("Host")}
	response, err := http.DefaultClient.Do(request.WithContext(ctx))
	if err != nil {
		return connectors.Record{}, requestFailure(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(mostBytes)+1))
	if err != nil {
		return connectors.Record{}, requestFailure(err)
	}
	if len(body) > mostBytes {
		return connectors.Record{}, fmt.Errorf("the response is larger than the limit of %d bytes", mostBytes)
	}
	data, err := r.decode(body, response)
	return connectors.Record{
		Names:  []string{"code", "data"},
		Values: []connectors.Value{connectors.Int32(int32(response.StatusCode)), data},
	}, err
}

// decode gives JSON as values, and anything else as text or bytes.
func (r restRequest) decode(body []byte, response *http.Response) (connectors.Value, error) {
	switch {
	case !utf8.Valid(body):
		return connectors.Bytes(body), nil
	case r.asText:
		return connectors.Text(string(body)), nil
	case len(body) == 0:
		return connectors.Null(), nil
	}
	v, err := connectors.ParseJSON(string(body))
	promisedJSON := response.StatusCode < http.StatusMultipleChoices && strings.Contains(response.Header.Get("Content-Type"), "json")
	if err != nil && !promisedJSON {
		return connectors.Text(string(body)), nil
	}
	return v, err
}

func requestFailure(err error) error {
	if withAddress, ok := errors.AsType[*url.Error](err); ok {
		err = withAddress.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return err
	}
	return connectors.Transient(err)
}

const queryBatchRows = 1000

// newExecutor makes the executor of a data source, which connects at its first query.
func (s *Set) newExecutor(args arguments) (any, error) {
	dataSource, err := args.text(0)
	if err != nil {
		return nil, err
	}
	query := func(args arguments) (any, error) { return s.executeQuery(dataSource, args) }
	return s.withRefusals(executor, s.object(executor, functions{"executeQuery": query})), nil
}

func (s *Set) executeQuery(dataSource string, args arguments) (any, error) {
	sql, params, err := readQuery(args)
	if err != nil {
		return nil, err
	}
	var rows []connectors.Value
	err = s.Row.Wait(func(ctx context.Context) (err error) {
		rows, err = s.query(ctx, dataSource, sql, params)
		return err
	})
	if err != nil {
		err = fmt.Errorf("%s: %w", dataSource, err)
		if connectors.IsTransient(err) {
			// The row will be tried again. A script that caught this would make a row from an outage.
			s.Row.Stop(err)
		}
		return nil, err
	}
	return s.Bridge.Import(connectors.Array(rows)), nil
}

func readQuery(args arguments) (sql string, params []connectors.Value, err error) {
	const usage = `write executeQuery({sql: "SELECT ... WHERE id = ?", params: [record.id]}); to read MongoDB, use lookup`
	v, err := args.value(0, connectors.KindObject)
	if err != nil {
		return "", nil, connectors.WithRemedy(err, usage)
	}
	request := v.Object()
	if others := request.Without("sql").Without("params").Names; len(others) > 0 {
		return "", nil, connectors.WithRemedy(fmt.Errorf("unknown option %q", others[0]), usage)
	}
	text, list := request.Get("sql"), request.Get("params")
	if text.Kind() != connectors.KindText || !list.IsNull() && list.Kind() != connectors.KindArray {
		return "", nil, connectors.WithRemedy(errors.New("sql must be text, and params an array"), usage)
	}
	if !list.IsNull() {
		params = list.Array()
	}
	return text.Text(), params, nil
}

func (s *Set) query(ctx context.Context, dataSource, sql string, params []connectors.Value) ([]connectors.Value, error) {
	conn, err := s.Env.Connect(ctx, dataSource)
	if err != nil {
		return nil, err
	}
	querier, ok := conn.(connectors.Querier)
	if !ok {
		return nil, connectors.WithRemedy(errors.New("this kind of data source does not run SQL"), "read it with lookup")
	}
	var rows []connectors.Value
	size := 0
	err = querier.Query(ctx, sql, params, queryBatchRows, func(batch []connectors.Record) error {
		for _, row := range batch {
			if err := row.CheckReadable(nil); err != nil {
				return err
			}
			size += row.Size()
			if size > s.ResponseBytes {
				return connectors.WithRemedy(fmt.Errorf("the result is larger than the limit of %d bytes", s.ResponseBytes),
					"narrow the query, or join the table with lookup")
			}
			rows = append(rows, connectors.Object(row))
		}
		return nil
	})
	return rows, err
}
