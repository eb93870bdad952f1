package connectors

// ClockMicro is the clock reading of a date or a date-time, as if it were in
// UTC. For an instant it is the same as [Value.UnixMicro].
func (v Value) ClockMicro() int64 { return v.number }
