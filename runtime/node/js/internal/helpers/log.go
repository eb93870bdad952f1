package helpers

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/dop251/goja"

	"tap/internal/await"
)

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
