package mongodb

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

// sink checks, opens, clears and drops target collections.
type sink struct {
	client *client
	reader *reader
	leaser *leaser
}

func (dst *sink) newTarget(spec connectors.TargetSpec, info *collectionInfo) *target {
	return &target{client: dst.client, reader: dst.reader, leaser: dst.leaser, spec: spec, info: info}
}

const memoVersion = 1

// memo is the stored form of the choices made for a collection.
type memo struct {
	Version  int      `json:"version"`
	UUID     string   `json:"uuid"`
	IDParts  []string `json:"id_parts,omitempty"`
	ByFields bool     `json:"by_fields,omitempty"`
	Wrapped  []bool   `json:"wrapped,omitempty"`
}

// parseMemo gives the zero memo for nil.
func parseMemo(stored []byte) (memo, error) {
	var m memo
	if stored != nil && (json.Unmarshal(stored, &m) != nil || m.Version != memoVersion) {
		return m, connectors.WithRemedy(errors.New("the flow's note on this collection is damaged, or from a newer tap"),
			"upgrade tap, or delete the flow and save it again")
	}
	return m, nil
}

func (dst *sink) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	info, err := lookUp(ctx, dst.client.db, table)
	if info == nil {
		return connectors.TableState{Empty: true}, dst.client.explain(err)
	}
	empty, err := dst.client.isEmpty(ctx, table)
	return connectors.TableState{Exists: true, Empty: empty}, err
}

// Clear deletes by key, since the fence passes no write that may outgrow a transaction.
func (dst *sink) Clear(ctx context.Context, table string) error {
	info, err := dst.removable(ctx, table)
	if info == nil {
		return err
	}
	if info.isView() || info.Options.Capped {
		_, err := dst.leaser.send(ctx, asIs, part("delete", table, bson.M{"deletes": bson.A{bson.M{"q": bson.M{}, "limit": 0}}}))
		return dst.client.explain(err)
	}
	spec := connectors.TargetSpec{Table: connectors.Table{Name: table, Key: idOnly}}
	t := dst.newTarget(spec, info)
	t.keying = newKeying(spec.Table)
	return t.Keys(ctx, func(keys []connectors.Key) error {
		deletes := make([]connectors.Write, len(keys))
		for i, key := range keys {
			deletes[i] = connectors.Write{Key: key, Delete: true}
		}
		rejected, err := t.Write(ctx, deletes)
		if len(rejected) > 0 {
			return rejected[0].Cause
		}
		return err
	})
}

// Drop names the collection's UUID, so that it cannot arrive late and hit a successor.
func (dst *sink) Drop(ctx context.Context, table string) error {
	info, err := dst.removable(ctx, table)
	if info == nil {
		return err
	}
	guard := bson.M{}
	if !info.isView() {
		guard["collectionUUID"] = info.Info.UUID
	}
	_, err = dst.leaser.send(ctx, asIs, part("drop", table, guard))
	if hasCode(err, codeUUIDMismatch) {
		return connectors.Transient(fmt.Errorf("%s was replaced while it was being dropped", table))
	}
	return dst.client.explain(err)
}

// removable gives nil for a collection that does not exist, and fails once the lease is lost.
func (dst *sink) removable(ctx context.Context, table string) (*collectionInfo, error) {
	info, err := lookUp(ctx, dst.client.db, table)
	if err == nil {
		err = dst.leaser.checkLease(ctx)
	}
	if err != nil {
		return nil, dst.client.explain(err)
	}
	return info, nil
}

func (dst *sink) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	last, err := parseMemo(spec.Memo)
	if err != nil {
		return nil, err
	}
	info, err := dst.ensureCollection(ctx, spec, last)
	if err != nil {
		return nil, err
	}
	if err := checkCollection(info, spec.Table); err != nil {
		return nil, err
	}
	t := dst.newTarget(spec, info)
	t.written = writtenFields(spec)
	if t.keying, err = dst.chooseKeying(ctx, spec, info, last); err != nil {
		return nil, err
	}
	if t.byFields {
		return t, t.Finish(ctx)
	}
	return t, nil
}

func (dst *sink) ensureCollection(ctx context.Context, spec connectors.TargetSpec, last memo) (*collectionInfo, error) {
	name := spec.Table.Name
	info, err := lookUp(ctx, dst.client.db, name)
	switch {
	case err != nil:
		return nil, dst.client.explain(err)
	case spec.Resume && (info == nil || last.UUID != "" && last.UUID != info.uuid()):
		return nil, vanished(name)
	case info != nil:
		return info, nil
	}
	if err := dst.client.db.CreateCollection(ctx, name); err != nil && !hasCode(err, codeNamespaceExists) {
		return nil, fmt.Errorf("create %s: %w", name, dst.client.explain(err))
	}
	return dst.client.existing(ctx, name)
}

func vanished(table string) error {
	return connectors.WithRemedy(fmt.Errorf("%w: the collection %s was dropped or replaced after the flow began to write it", connectors.ErrNoTable, table),
		"reset the flow to fill it again")
}

// chooseKeying makes the key the _id, unless the collection holds documents with other ids.
func (dst *sink) chooseKeying(ctx context.Context, spec connectors.TargetSpec, info *collectionInfo, last memo) (keying, error) {
	k := newKeying(spec.Table)
	k.nullKeys = spec.NullKeys
	// A reload of an owned collection sweeps away stand-ins of the other form.
	if last.UUID == info.uuid() && len(last.Wrapped) == len(k.wrapped) && (spec.Resume || spec.Shared || last.ByFields) {
		k.wrapped = last.Wrapped
	}
	if len(k.fields) == 0 || k.keyIsID() {
		return k, nil
	}
	if empty, err := dst.client.isEmpty(ctx, spec.Table.Name); empty || err != nil {
		return k, err
	}
	var err error
	switch known := last.UUID == info.uuid(); {
	case known && len(last.IDParts) == len(k.idParts) && spec.Resume:
		// A key column may have been renamed since, but ids cannot be.
		k.idParts, k.byFields = last.IDParts, last.ByFields
	case known && slices.Equal(last.IDParts, k.idParts):
		k.byFields = last.ByFields
	case known && !spec.Shared:
		// The key has changed, and the reload sweeps away the ids of the old one.
	default:
		k.byFields, err = dst.holdsOtherIDs(ctx, spec.Table.Name, k)
	}
	if i := slices.IndexFunc(k.fields, readsAsPath); k.byFields && i >= 0 {
		return k, connectors.WithRemedy(
			fmt.Errorf("%s holds documents with ids of their own, and MongoDB cannot index the key field %q to match them", spec.Table.Name, k.fields[i]),
			"rename the field with rename_fields, or write to an empty collection")
	}
	return k, err
}

func (dst *sink) holdsOtherIDs(ctx context.Context, table string, k keying) (bool, error) {
	found := errors.New("found")
	err := dst.reader.listKeys(ctx, table, k.fields, func(documents []connectors.Record) error {
		for _, document := range documents {
			if !k.isOwnID(document.Get(idField), document.Get(keyField).Array()) {
				return found
			}
		}
		return nil
	})
	if errors.Is(err, found) {
		return true, nil
	}
	return false, err
}

func (dst *sink) Mark(ctx context.Context, table string) (string, error) {
	info, err := lookUp(ctx, dst.client.db, table)
	if info == nil {
		return "", dst.client.explain(err)
	}
	return info.uuid(), nil
}

func (dst *sink) DeleteBelow(ctx context.Context, table, field string, limit int64) error {
	_, err := dst.client.db.Collection(table).DeleteMany(ctx, bson.M{field: bson.M{"$lt": limit}})
	return dst.client.explain(err)
}
