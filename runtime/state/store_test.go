package state

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tap/internal/expect"
)

func openIn(t *testing.T, dir string) *Store {
	t.Helper()
	store, err := Open(dir)
	expect.NoError(t, err)
	return store
}

func list(txn *Txn, space Space, group, from string) (entries []string) {
	for member, value := range txn.Scan(space, group, from) {
		entries = append(entries, member+"="+string(value))
	}
	return entries
}

func TestATransactionSeesEarlierOnesWheneverTheyCommit(t *testing.T) {
	store := openIn(t, t.TempDir())
	defer func() { expect.NoError(t, store.Close()) }()
	random := rand.New(rand.NewPCG(1, 2))
	spaces, groups := []Space{Named("a"), Named("b")}, []string{"g1", "g2", "\xff\xff"}
	model := map[string]string{}
	chain := store.Chain()
	var uncommitted []*Txn
	for round := range 150 {
		txn := chain.Begin()
		for step := range random.IntN(20) {
			space, group, member := spaces[random.IntN(2)], groups[random.IntN(3)], fmt.Sprint(random.IntN(6))
			prefix := string(space) + group
			switch action := random.IntN(40); {
			case action == 0:
				txn.Clear(space)
				maps.DeleteFunc(model, func(key, _ string) bool { return strings.HasPrefix(key, string(space)) })
			case action < 5 && len(uncommitted) > 0:
				expect.NoError(t, uncommitted[0].Commit())
				uncommitted = uncommitted[1:]
			case action < 15:
				txn.Delete(space, group, member)
				delete(model, prefix+member)
			case action < 30:
				model[prefix+member] = fmt.Sprint(round, ".", step)
				txn.Set(space, group, member, []byte(model[prefix+member]))
			}
			var want []string
			for _, key := range slices.Sorted(maps.Keys(model)) {
				if strings.HasPrefix(key, prefix) && key >= prefix+member {
					want = append(want, key[len(prefix):]+"="+model[key])
				}
			}
			if got := list(txn, space, group, member); !slices.Equal(got, want) {
				t.Fatalf("round %d: the scan gave %q, want %q", round, got, want)
			}
			if got, _ := txn.Get(space, group, member); string(got) != model[prefix+member] {
				t.Fatalf("round %d: got %q, want %q", round, got, model[prefix+member])
			}
		}
		expect.NoError(t, txn.Seal())
		uncommitted = append(uncommitted, txn)
	}
}

func TestOnlyEarlyEntriesSurviveALostCommit(t *testing.T) {
	dir, space := t.TempDir(), Named("a")
	for _, commits := range []bool{false, true} {
		store := openIn(t, dir)
		txn := store.Chain().Begin()
		txn.SetEarly(space, "", "early", []byte("1"))
		txn.Delete(space, "", "early")
		txn.Set(space, "", "plain", []byte("2"))
		expect.NoError(t, txn.Seal())
		expect.NoError(t, txn.Prepare())
		txn.SetLate(space, "", "late", []byte("3"))
		want := []string{"early=1"}
		if commits {
			expect.NoError(t, txn.Commit())
			want = []string{"late=3", "plain=2"}
		}
		expect.NoError(t, store.Close())

		store = openIn(t, dir)
		txn = store.Chain().Begin()
		if got := list(txn, space, "", ""); !slices.Equal(got, want) {
			t.Errorf("commits=%t: found %q, want %q", commits, got, want)
		}
		expect.NoError(t, txn.Seal())
		expect.NoError(t, store.Close())
	}
}

func TestADamagedEntrySpoilsItsTransaction(t *testing.T) {
	store := openIn(t, t.TempDir())
	defer func() { expect.NoError(t, store.Close()) }()
	txn := store.Chain().Begin()
	txn.Set(Named("a"), "", "k", []byte("not packed"))
	if _, ok := txn.GetValues(Named("a"), "", "k"); ok || txn.Seal() == nil || txn.Prepare() == nil || txn.Commit() == nil {
		t.Error("the damage went unreported")
	}
}

func TestAStoreOfAnotherFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	expect.NoError(t, openIn(t, dir).Close())
	expect.NoError(t, os.WriteFile(filepath.Join(dir, versionFile), []byte("3\n"), 0o600))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), `format "3"`) {
		t.Errorf("got %v, want a refusal that names the format", err)
	}
}

func TestAPagerListsEachEntryOnceWhereverItsPagesEnd(t *testing.T) {
	store, space := openIn(t, t.TempDir()), Named("a")
	defer func() { expect.NoError(t, store.Close()) }()
	expect.NoError(t, store.Update(func(txn *Txn) error {
		for member := range strings.SplitSeq("abcdefg", "") {
			txn.Set(space, "", member, nil)
		}
		return nil
	}))
	var pages []string
	for pager := new(Pager); pager.More(); {
		page := ""
		expect.NoError(t, store.Update(func(txn *Txn) error {
			for member := range pager.Next(txn, space, 3) {
				if member == "e" && page != "" {
					break
				}
				page += member
				txn.Delete(space, "", member)
			}
			return nil
		}))
		pages = append(pages, page)
	}
	expect.Equal(t, strings.Join(pages, " "), "abc d efg")
}
