package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

const (
	maxNamespaceBytes = 255
	maxDecimalDigits  = 34
	millisecondScale  = 3
)

func (dst *sink) CheckTarget(ctx context.Context, spec connectors.TargetSpec) connectors.Findings {
	var findings connectors.Findings
	warnOfLostDetail(&findings, "", spec.Table.Columns)
	findings.RefuseIfCertain(!spec.Table.Open, checkID(spec.Table))
	if err := dst.checkName(spec.Table.Name); err != nil {
		findings.Refuse(err)
		return findings
	}
	info, err := lookUp(ctx, dst.client.db, spec.Table.Name)
	if err != nil {
		findings.Refuse(dst.client.explain(err))
		return findings
	}
	findings.Refuse(dst.checkPrivileges(ctx, spec))
	if spec.Recreate {
		info = nil
	}
	if spec.Atomic {
		findings.Refuse(dst.checkAtomic(spec.Table.Name, info))
	}
	if info == nil {
		return findings
	}
	findings.Refuse(checkCollection(info, spec.Table))
	if last, err := parseMemo(spec.Memo); err == nil && slices.ContainsFunc(spec.Table.Key, readsAsPath) {
		_, err = dst.chooseKeying(ctx, spec, info, last)
		findings.RefuseIfCertain(spec.Shared, err)
	}
	return findings
}

// checkAtomic refuses what no transaction can write. info is nil for a collection that is yet to be made.
func (dst *sink) checkAtomic(name string, info *collectionInfo) error {
	const remedy = "write to an ordinary collection, or leave out atomic=True"
	switch {
	case dst.client.standalone:
		return connectors.WithRemedy(errors.New("atomic=True needs transactions, and a standalone MongoDB server has none"),
			"start mongod with --replSet rs0 and run rs.initiate() once, or leave out atomic=True")
	case info == nil:
		return nil
	case info.Options.Capped:
		return connectors.WithRemedy(fmt.Errorf("%s is capped, so no transaction can write it", name), remedy)
	case info.Type == "timeseries":
		return connectors.WithRemedy(fmt.Errorf("%s is a time series, so no transaction can write it", name), remedy)
	default:
		return nil
	}
}

func (dst *sink) checkName(name string) error {
	if name == "" || strings.ContainsAny(name, "$\x00") || strings.HasPrefix(name, "system.") || name[0] == '.' ||
		len(dst.client.db.Name())+1+len(name) > maxNamespaceBytes {
		return connectors.WithRemedy(fmt.Errorf("MongoDB does not allow a collection named %q", name),
			`choose a name with no $ that does not start with "." or "system.", and takes at most %d bytes with the database's`, maxNamespaceBytes)
	}
	return nil
}

// checkID refuses a field called _id that can neither be the document's nor move aside.
func checkID(table connectors.Table) error {
	switch i, isKey := connectors.ColumnIndex(table.Columns, idField), slices.Equal(table.Key, idOnly); {
	case i >= 0 && isKey && table.Columns[i].Kind == connectors.KindArray:
		return errArrayID()
	case i >= 0 && !isKey && connectors.ColumnIndex(table.Columns, sourceIDField) >= 0:
		return errSourceIDTaken()
	default:
		return nil
	}
}

func errArrayID() error {
	return connectors.WithRemedy(fmt.Errorf("the key %s is an array, which MongoDB does not allow", idField), "rename the field: a key of any other name may be an array")
}

func errSourceIDTaken() error {
	return connectors.WithRemedy(fmt.Errorf("the field %s is not the key, and cannot move to %s, which is taken", idField, sourceIDField),
		"rename or exclude one of the two")
}

// checkCollection refuses an existing collection that would lose or merge rows.
func checkCollection(info *collectionInfo, table connectors.Table) error {
	var cause error
	switch keyed, locale := len(table.Key) > 0, info.Options.Collation.Locale; {
	case info.Type == "view":
		cause = fmt.Errorf("%s is a view, which cannot be written", table.Name)
	case keyed && info.isView():
		cause = fmt.Errorf("%s is a time series, whose documents cannot be replaced by key", table.Name)
	case keyed && info.Options.Capped:
		cause = fmt.Errorf("%s is capped, so it would drop old rows", table.Name)
	case locale != "" && locale != "simple" && keyMayHoldText(table):
		cause = fmt.Errorf("%s has the collation %q, under which different keys can count as one", table.Name, locale)
	default:
		return nil
	}
	return connectors.WithRemedy(cause, "write to another collection, or replace this one with clean_table()")
}

func keyMayHoldText(table connectors.Table) bool {
	return slices.ContainsFunc(table.Key, func(name string) bool {
		i := connectors.ColumnIndex(table.Columns, name)
		if i < 0 {
			return true
		}
		kind := table.Columns[i].Kind
		return !kind.IsNumber() && !kind.IsDate() && kind != connectors.KindObjectID && kind != connectors.KindBytes
	})
}

// ownInstants are the fields that a flow adds, whose detail is not the source's.
var ownInstants = []string{connectors.DeletedAtField, connectors.ValidFromField, connectors.ValidToField, connectors.CommittedAtField}

func warnOfLostDetail(findings *connectors.Findings, prefix string, columns []connectors.Column) {
	for _, column := range columns {
		switch path := prefix + column.Name; {
		case slices.Contains(ownInstants, path):
		case column.Kind.IsDate() && column.Scale > millisecondScale:
			findings.Warn("%s has %d fractional digits, and MongoDB dates stop at milliseconds", path, column.Scale)
		case column.Kind == connectors.KindDecimal && column.Precision > maxDecimalDigits:
			findings.Warn("%s has up to %d digits, and a value with more than %d is written to MongoDB as text", path, column.Precision, maxDecimalDigits)
		default:
			warnOfLostDetail(findings, path+".", column.Fields)
		}
	}
}

// privilege is an entry of connectionStatus. An empty name means any.
type privilege struct {
	Resource struct {
		DB          *string
		Collection  *string
		AnyResource bool `bson:"anyResource"`
	}
	Actions []string
}

func (p privilege) covers(database, collection string) bool {
	matches := func(granted *string, name string) bool { return granted != nil && (*granted == "" || *granted == name) }
	return p.Resource.AnyResource || matches(p.Resource.DB, database) && matches(p.Resource.Collection, collection)
}

func (dst *sink) checkPrivileges(ctx context.Context, spec connectors.TargetSpec) error {
	var status struct {
		AuthInfo struct {
			Users      []struct{ User string } `bson:"authenticatedUsers"`
			Privileges []privilege             `bson:"authenticatedUserPrivileges"`
		} `bson:"authInfo"`
	}
	err := dst.client.db.RunCommand(ctx, bson.D{{Key: "connectionStatus", Value: 1}, {Key: "showPrivileges", Value: true}}).Decode(&status)
	// A server that lets nobody in particular list collections has no access control.
	if err != nil || len(status.AuthInfo.Users) == 0 {
		return dst.client.explain(err)
	}
	missing := slices.DeleteFunc(neededActions(spec), func(action string) bool {
		return slices.ContainsFunc(status.AuthInfo.Privileges, func(p privilege) bool {
			return p.covers(dst.client.db.Name(), spec.Table.Name) && (slices.Contains(p.Actions, action) || slices.Contains(p.Actions, "anyAction"))
		})
	})
	if len(missing) == 0 {
		return nil
	}
	user := status.AuthInfo.Users[0].User
	return connectors.WithRemedy(fmt.Errorf("the user %s lacks the privileges %s on %s", user, strings.Join(missing, ", "), spec.Table.Name),
		`run db.grantRolesToUser(%q, [{role: "readWrite", db: %q}])`, user, dst.client.db.Name())
}

func neededActions(spec connectors.TargetSpec) []string {
	actions := []string{"find", "insert"}
	keyed := len(spec.Table.Key) > 0
	if keyed {
		actions = append(actions, "update")
	}
	if keyed && !spec.MarkDeleted {
		actions = append(actions, "remove")
	}
	if newKeying(spec.Table).needsIndex() {
		actions = append(actions, "createIndex")
	}
	if spec.Recreate {
		actions = append(actions, "dropCollection")
	}
	return actions
}
