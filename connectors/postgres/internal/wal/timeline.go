package wal

import (
	"context"
	"strconv"
	"strings"

	"github.com/jackc/pglogrepl"
)

// Reaches gives the server's present timeline, and how far its log follows the
// given one: to its end, to where it branched off, or not at all.
func (s *Stream) Reaches(ctx context.Context, timeline int32) (present int32, end LSN, err error) {
	system, err := pglogrepl.IdentifySystem(ctx, s.conn)
	switch {
	case err != nil || system.Timeline < timeline:
		return system.Timeline, 0, err
	case system.Timeline == timeline:
		return timeline, system.XLogPos, nil
	}
	history, err := pglogrepl.TimelineHistory(ctx, s.conn, system.Timeline)
	for line := range strings.Lines(string(history.Content)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == strconv.Itoa(int(timeline)) {
			end, err = pglogrepl.ParseLSN(fields[1])
		}
	}
	return system.Timeline, end, err
}
