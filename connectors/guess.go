package connectors

// RefuseIfCertain records a problem, or only a warning where it rests on a
// guess about the rows.
func (f *Findings) RefuseIfCertain(certain bool, err error) {
	if certain {
		f.Refuse(err)
	} else if err != nil {
		f.Warn("as far as is known, %v", err)
	}
}
