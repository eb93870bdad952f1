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
	expect.NoError(t, os.WriteFile(filepath.Join(dir, versionFile), []byte("99\n"), 0o600))
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), `format "99"`) {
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

func TestReadsInKeyOrderFindWhatScatteredOnesDo(t *testing.T) {
	const groups = 200
	store, space := openIn(t, t.TempDir()), Named("a")
	defer func() { expect.NoError(t, store.Close()) }()
	random, model := rand.New(rand.NewPCG(1, 2)), map[string]string{}
	for round := range 40 {
		expect.NoError(t, store.Update(func(txn *Txn) error {
			for range 150 {
				group, member := fmt.Sprintf("%03d/", random.IntN(groups)), fmt.Sprint(random.IntN(3))
				if random.IntN(4) <= round%4 {
					txn.Delete(space, group, member)
					delete(model, group+member)
				} else {
					model[group+member] = fmt.Sprint(round)
					txn.Set(space, group, member, []byte(model[group+member]))
				}
			}
			return nil
		}))
		if round%3 == 0 {
			expect.NoError(t, store.db.Flush())
		}
		txn := store.Chain().Begin()
		for n := 0; n < groups; n += 1 + random.IntN(1+round%3) {
			group, from := fmt.Sprintf("%03d/", n), fmt.Sprint(random.IntN(2))
			var want []string
			for _, member := range []string{"0", "1", "2"} {
				if value, has := model[group+member]; has && member >= from {
					want = append(want, member+"="+value)
				}
			}
			switch random.IntN(8) {
			case 0:
				got, _ := txn.Get(space, group, from)
				expect.Equal(t, string(got), model[group+from])
			case 1:
				expect.Equal(t, txn.IsEmpty(space, group), model[group+"0"]+model[group+"1"]+model[group+"2"] == "")
			default:
				expect.Equal(t, fmt.Sprint(list(txn, space, group, from)), fmt.Sprint(want))
			}
		}
		expect.NoError(t, txn.Seal())
	}
}

func TestForksSeeTheirTransactionAndHandItTheirChanges(t *testing.T) {
	const workers = 4
	store, space := openIn(t, t.TempDir()), Named("a")
	defer func() { expect.NoError(t, store.Close()) }()
	chain := store.Chain()
	stored := chain.Begin()
	stored.Set(space, "", "stored", []byte("s"))
	expect.NoError(t, stored.Seal())
	expect.NoError(t, stored.Commit())
	txn := chain.Begin()
	txn.Set(space, "", "pending", []byte("p"))
	txn.Set(space, "", "gone", nil)
	txn.Parallel(workers, func(worker int, fork *Txn) {
		fork.Delete(space, "", "gone")
		fork.Set(space, "", fmt.Sprint(worker), []byte(strings.Join(list(fork, space, "", ""), "+")))
		fork.Set(space, "", "last", fmt.Append(nil, worker))
	})
	const seen = "=pending=p+stored=s"
	expect.Equal(t, strings.Join(list(txn, space, "", ""), " "), "0"+seen+" 1"+seen+" 2"+seen+" 3"+seen+" last=3 pending=p stored=s")

	txn.Parallel(workers, func(worker int, fork *Txn) {
		if worker == workers-1 {
			fork.GetValues(space, "", "stored")
		}
	})
	if txn.Seal() == nil {
		t.Error("the damage that a fork met went unreported")
	}
}

func TestAWipeReachesTheFilesOfEverySpace(t *testing.T) {
	store := openIn(t, t.TempDir())
	defer func() { expect.NoError(t, store.Close()) }()
	each := func(visit func(*Txn, int, Space)) {
		expect.NoError(t, store.Update(func(txn *Txn) error {
			for n := range 300 {
				visit(txn, n, Named(fmt.Sprint(n)))
			}
			return nil
		}))
	}
	each(func(txn *Txn, _ int, space Space) { txn.Set(space, "", "k", nil) })
	expect.NoError(t, store.db.Flush())
	expect.NoError(t, store.Wipe(Named("7")))
	expect.NoError(t, store.db.Flush())
	each(func(txn *Txn, n int, space Space) { expect.Equal(t, txn.Has(space, "", "k"), n == 7) })
}
