package sqltarget

import "tap/connectors"

// StoredRow is [connectors.ReadBack.StoredRow], given how a column's stored
// value is read.
func (l *Layout) StoredRow(write connectors.Write, read func(position int, stored connectors.Value) connectors.Value) (connectors.Record, error) {
	group := l.newGroup(write.Row.Names, nil)
	values := make([]connectors.Value, len(group.Insert))
	if err := l.storeRow(group, &write, values); err != nil {
		return connectors.Record{}, err
	}
	for i, v := range values {
		if !v.IsSQLNull() {
			values[i] = read(group.Insert[i], v)
		}
	}
	return connectors.Record{Names: l.Names(group.Insert), Values: values}, nil
}

// StoredKey is [connectors.Target.StoredKey], given how a key column's stored
// value is read. A key that the table cannot hold stays as it is.
func (l *Layout) StoredKey(key connectors.Key, read func(position int, stored connectors.Value) connectors.Value) connectors.Key {
	stored, ok := l.StoreKey(key)
	if !ok {
		return key
	}
	for i, position := range l.Key {
		if !stored[i].IsNull() {
			stored[i] = read(position, stored[i])
		}
	}
	return stored
}
