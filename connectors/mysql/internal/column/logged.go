package column

import (
	"context"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

// FromLog reads a value as the replication library decoded it, with every
// integer signed and date-times still packed. exact is false where only a query can give the value.
func (r *Reader) FromLog(ctx context.Context, logged any, charsets *Charsets) (v connectors.Value, exact bool, err error) {
	switch logged := logged.(type) {
	case nil:
		return connectors.Null(), true, nil
	case int8:
		return r.loggedInteger(int64(logged)), true, nil
	case int16:
		return r.loggedInteger(int64(logged)), true, nil
	case int32:
		return r.loggedInteger(int64(logged)), true, nil
	case int: // a YEAR
		if r.Type.Size == 2 {
			logged %= 100
		}
		return r.loggedInteger(int64(logged)), true, nil
	case int64:
		if r.Column.Kind.IsDate() {
			return r.packedMoment(uint64(logged)), true, nil
		}
		if r.Type.HasLabels() {
			label, exact := r.label(uint64(logged))
			return connectors.Text(label), exact, nil
		}
		return r.loggedInteger(logged), true, nil
	case float32:
		return r.float(float64(logged)), true, nil
	case float64:
		return r.float(logged), true, nil
	case []byte:
		if r.Column.Kind == connectors.KindBytes {
			return connectors.Bytes(logged), true, nil
		}
		return r.loggedString(ctx, string(logged), charsets)
	case string:
		if r.Column.Kind == connectors.KindText {
			logged = strings.Clone(logged) // it shares the event's buffer
		}
		return r.loggedString(ctx, logged, charsets)
	default: // a partial update of JSON
		return connectors.Null(), false, nil
	}
}

func (r *Reader) loggedInteger(n int64) connectors.Value {
	if r.Column.Unsigned {
		return r.integer(uint64(n) & (1<<r.Column.Bits - 1))
	}
	return r.integer(uint64(n))
}

func (r *Reader) loggedString(ctx context.Context, logged string, charsets *Charsets) (connectors.Value, bool, error) {
	switch r.Column.Kind {
	case connectors.KindText:
		if r.Type.IsPacked() {
			return connectors.Text(r.Type.unpack(logged)), true, nil
		}
		v, err := r.Decode(ctx, logged, charsets)
		return v, true, err
	case connectors.KindBytes:
		if r.Type.Name == "binary" && len(logged) < r.Type.Size {
			logged += strings.Repeat("\x00", r.Type.Size-len(logged))
		}
		return connectors.Bytes([]byte(logged)), true, nil
	case connectors.KindAny:
		// An empty document may be an empty list of partial updates, and the
		// library does not print opaque values quite as the server does.
		if !r.MariaDB && (logged == "" || strings.Contains(logged, `"base64:type`)) {
			return connectors.Null(), false, nil
		}
	default:
	}
	v, err := r.fromText(logged)
	return v, true, err
}

// label spells an ENUM's index or a SET's bits.
func (r *Reader) label(n uint64) (label string, exact bool) {
	labels := r.Type.Labels
	if r.Type.Name == "set" {
		var members []string
		for i, member := range labels {
			if n&(1<<i) != 0 {
				members = append(members, member)
			}
		}
		// The server puts no comma after leading members that are empty.
		label = strings.TrimLeft(strings.Join(members, ","), ",")
		exact = n>>len(labels) == 0
	} else {
		exact = n <= uint64(len(labels))
		if exact && n > 0 {
			label = labels[n-1]
		}
	}
	return label, exact && r.knowsLabel(label)
}

// knowsLabel is false for a label that the server may not have described exactly.
func (r *Reader) knowsLabel(label string) bool {
	return r.Column.Kind == connectors.KindText && !strings.Contains(label, "?")
}

// KnowsLabels reports whether every ENUM or SET value can be read from the log alone.
func (r *Reader) KnowsLabels() bool {
	return !r.Type.HasLabels() || r.knowsLabel(strings.Join(r.Type.Labels, ""))
}

// Fits reports whether the type and metadata in a table map are this column's,
// as far as decoding depends on them.
func (r *Reader) Fits(code byte, meta uint16) bool {
	t, high, low := r.Type, int(meta>>8), int(meta&0xFF)
	if code == wire.MYSQL_TYPE_STRING {
		code = byte(high) | 0x30 // the real type, which lends two bits to the length
	}
	switch t.Name {
	case "decimal":
		return code == wire.MYSQL_TYPE_NEWDECIMAL && high == t.Size && low == t.Scale
	case "bit":
		return code == wire.MYSQL_TYPE_BIT && high*8+low == t.Size
	case "binary":
		return code == wire.MYSQL_TYPE_STRING && low == t.Size
	case "uuid", "inet4", "inet6":
		return code == wire.MYSQL_TYPE_STRING && low == t.packedSize()
	case "json":
		return code == wire.MYSQL_TYPE_JSON || r.MariaDB && code == wire.MYSQL_TYPE_BLOB
	case "time", "datetime", "timestamp":
		return code == logCode(t.Name) && low == t.Size
	default:
		return code == logCode(t.Name)
	}
}

func logCode(name string) byte {
	switch name {
	case "tinyint":
		return wire.MYSQL_TYPE_TINY
	case "smallint":
		return wire.MYSQL_TYPE_SHORT
	case "mediumint":
		return wire.MYSQL_TYPE_INT24
	case "int":
		return wire.MYSQL_TYPE_LONG
	case "bigint":
		return wire.MYSQL_TYPE_LONGLONG
	case "float":
		return wire.MYSQL_TYPE_FLOAT
	case "double":
		return wire.MYSQL_TYPE_DOUBLE
	case "year":
		return wire.MYSQL_TYPE_YEAR
	case "date":
		return wire.MYSQL_TYPE_DATE
	case "time":
		return wire.MYSQL_TYPE_TIME2
	case "datetime":
		return wire.MYSQL_TYPE_DATETIME2
	case "timestamp":
		return wire.MYSQL_TYPE_TIMESTAMP2
	case "char":
		return wire.MYSQL_TYPE_STRING
	case "varchar", "varbinary":
		return wire.MYSQL_TYPE_VARCHAR
	case "tinytext", "text", "mediumtext", "longtext", "tinyblob", "blob", "mediumblob", "longblob":
		return wire.MYSQL_TYPE_BLOB
	case "enum":
		return wire.MYSQL_TYPE_ENUM
	case "set":
		return wire.MYSQL_TYPE_SET
	case "json":
		return wire.MYSQL_TYPE_JSON
	case "vector":
		return wire.MYSQL_TYPE_VECTOR
	default:
		return wire.MYSQL_TYPE_GEOMETRY
	}
}
