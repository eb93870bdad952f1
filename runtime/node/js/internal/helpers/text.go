package helpers

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dop251/goja"
	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
	"tap/internal/await"
)

func (s *Set) uuid(arguments) (any, error) { return uuid.NewString(), nil }

func (s *Set) objectID(arguments) (any, error) {
	return s.Bridge.Import(connectors.ObjectID(bson.NewObjectID())), nil
}

func (s *Set) objectIDText(arguments) (any, error) { return bson.NewObjectID().Hex(), nil }

// data reads the first argument as the bytes of a text or of binary data.
func (a arguments) data() ([]byte, error) {
	v, err := a.value(0, connectors.KindText, connectors.KindTime, connectors.KindBytes)
	return []byte(v.Text()), err
}

// nullForNull makes a function give null for a missing first argument, as SQL would.
func nullForNull(f function) function {
	return func(args arguments) (any, error) {
		if args.isAbsent(0) {
			return nil, nil
		}
		return f(args)
	}
}

func (s *Set) md5(args arguments) (any, error) {
	data, err := args.data()
	sum := md5.Sum(data)
	digest := hex.EncodeToString(sum[:])
	if args.Argument(1).ToBoolean() {
		digest = strings.ToUpper(digest)
	}
	return digest, err
}

func (s *Set) toBase64(args arguments) (any, error) {
	data, err := args.data()
	return base64.StdEncoding.EncodeToString(data), err
}

func (s *Set) fromBase64(args arguments) (any, error) {
	encoded, err := args.text(0)
	if err != nil {
		return nil, err
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err == nil && !utf8.Valid(data) {
		err = errors.New("the decoded bytes are not UTF-8 text")
	}
	return string(data), err
}

func (s *Set) jsonFunctions() functions {
	return functions{
		"json2Map":  s.jsonParser(connectors.KindObject),
		"json2List": s.jsonParser(connectors.KindArray),
		"obj2Json": func(args arguments) (any, error) {
			v, err := args.value(0)
			return string(connectors.AppendJSON(nil, v)), err
		},
		"obj2JsonPretty": func(args arguments) (any, error) {
			v, err := args.value(0)
			if err != nil {
				return nil, err
			}
			var pretty bytes.Buffer
			err = json.Indent(&pretty, connectors.AppendJSON(nil, v), "", "  ")
			return pretty.String(), err
		},
	}
}

func (s *Set) jsonParser(want connectors.Kind) function {
	return nullForNull(func(args arguments) (any, error) {
		text, err := args.text(0)
		if err != nil {
			return nil, err
		}
		v, err := connectors.ParseJSON(text)
		if err == nil && v.Kind() != want && !v.IsNull() {
			err = fmt.Errorf("the JSON is of type %s, not %s", v.Kind(), want)
		}
		return s.Bridge.Import(v), err
	})
}

func (s *Set) logFunctions() functions {
	return functions{
		"debug": s.logger(slog.LevelDebug), "info": s.logger(slog.LevelInfo),
		"warn": s.logger(slog.LevelWarn), "error": s.logger(slog.LevelError),
	}
}

// logger puts the arguments in place of each {} in the first, and the rest at its end.
func (s *Set) logger(level slog.Level) function {
	return func(args arguments) (any, error) {
		var message strings.Builder
		format := s.show(args.Argument(0))
		for i := 1; i < len(args.Arguments); i++ {
			before, after, found := strings.Cut(format, "{}")
			if !found {
				before += " "
			}
			message.WriteString(before + s.show(args.Argument(i)))
			format = after
		}
		s.Env.Log.Log(context.Background(), level, message.String()+format, "from", "js")
		return goja.Undefined(), nil
	}
}

// show writes objects and arrays as JSON, and what is no value as JavaScript would.
func (s *Set) show(js goja.Value) string {
	if _, isObject := js.(*goja.Object); isObject {
		if v, err := s.Bridge.Export(js); err == nil {
			return v.String()
		}
	}
	return js.String()
}

func (s *Set) sleep(args arguments) (any, error) {
	pause, err := args.milliseconds(0)
	if err != nil {
		return nil, err
	}
	return goja.Undefined(), s.Row.Wait(func(ctx context.Context) error { return await.Sleep(ctx, pause) })
}

func (a arguments) milliseconds(i int) (time.Duration, error) {
	count, err := a.number(i, 0, float64(time.Hour.Milliseconds()))
	return time.Duration(count * float64(time.Millisecond)), err
}
