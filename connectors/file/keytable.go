package file

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"tap/connectors"
)

const (
	// tableMemoryKeys is how many keys a table keeps in memory, in about 12 MB.
	tableMemoryKeys = 200_000
	digestBytes     = 16
	slotBytes       = digestBytes + 8
	// windowSlots is how many slots one read takes.
	windowSlots = 8
)

type digest [digestBytes]byte

// keyTable maps any number of keys to numbers, in bounded memory. Those that do
// not fit go to a hash table with linear probing, in a file that has no name.
type keyTable struct {
	folder     string
	memory     map[digest]int64
	memoryKeys int

	file        *os.File
	slots, used int64
}

func newKeyTable(folder string) *keyTable {
	return &keyTable{folder: folder, memory: map[digest]int64{}, memoryKeys: tableMemoryKeys}
}

func digestOf(key connectors.Key) digest {
	sum := sha256.Sum256([]byte(key.ID()))
	return digest(sum[:digestBytes])
}

func (t *keyTable) get(key connectors.Key) (value int64, found bool, err error) {
	d := digestOf(key)
	if value, found = t.memory[d]; found || t.file == nil {
		return value, found, nil
	}
	_, value, found, err = t.find(d)
	return value, found, err
}

func (t *keyTable) set(key connectors.Key, value int64) error {
	d := digestOf(key)
	if _, found := t.memory[d]; found || len(t.memory) < t.memoryKeys {
		t.memory[d] = value
		return nil
	}
	if 2*t.used >= t.slots {
		if err := t.grow(); err != nil {
			return err
		}
	}
	return t.store(d, value)
}

// find gives the offset of a digest's slot, or of the free one that it would take.
func (t *keyTable) find(d digest) (offset, value int64, found bool, err error) {
	var window [windowSlots * slotBytes]byte
	for slot := int64(binary.BigEndian.Uint64(d[:]) % uint64(t.slots)); ; slot %= t.slots {
		read := window[:min(windowSlots, t.slots-slot)*slotBytes]
		if _, err := t.file.ReadAt(read, slot*slotBytes); err != nil {
			return 0, 0, false, err
		}
		for ; len(read) > 0; read = read[slotBytes:] {
			if held, value := parseSlot(read); held == d || held == (digest{}) {
				return slot * slotBytes, value, held == d, nil
			}
			slot++
		}
	}
}

func parseSlot(slot []byte) (digest, int64) {
	return digest(slot), int64(binary.BigEndian.Uint64(slot[digestBytes:]))
}

func (t *keyTable) store(d digest, value int64) error {
	offset, _, found, err := t.find(d)
	if err != nil {
		return err
	}
	if !found {
		t.used++
	}
	_, err = t.file.WriteAt(binary.BigEndian.AppendUint64(d[:], uint64(value)), offset)
	return err
}

// grow makes the file beside the journal, since the folder for temporary files may be in memory.
func (t *keyTable) grow() error {
	old := *t
	defer old.close()
	var err error
	if t.file, err = os.CreateTemp(t.folder, ".tap-keys"); err != nil {
		return err
	}
	t.slots, t.used = 4*max(t.slots, int64(t.memoryKeys)), 0
	if err := errors.Join(os.Remove(t.file.Name()), t.file.Truncate(t.slots*slotBytes)); err != nil {
		return err
	}
	var slot [slotBytes]byte
	slots := bufio.NewReaderSize(old.file, bufferBytes)
	for range old.slots {
		if _, err := io.ReadFull(slots, slot[:]); err != nil {
			return err
		}
		if d, value := parseSlot(slot[:]); d != (digest{}) {
			if err := t.store(d, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// close frees the file early. That of a table which is dropped goes with the next collection of garbage.
func (t *keyTable) close() {
	if t.file != nil {
		_ = t.file.Close() // nothing in it is kept
	}
}
