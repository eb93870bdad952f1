package cluster

import (
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/home"
	"tap/runtime/state"
)

const (
	keyVariable = "TAP_CLUSTER_KEY"
	shortestKey = 24
	sealVersion = 1
)

// Key is the secret that the workers of a pool share. The empty one opens nothing.
type Key string

func keyFile() (string, error) {
	config, err := os.UserConfigDir()
	if err != nil {
		return "", connectors.WithRemedy(fmt.Errorf("find the cluster's key: %w", err), "set %s", keyVariable)
	}
	return filepath.Join(config, "tap", "cluster.key"), nil
}

// findKey reads the variable or else the user's key file, and is empty with neither.
func findKey() (Key, error) {
	text, origin := os.Getenv(keyVariable), keyVariable
	if text == "" {
		var err error
		if origin, err = keyFile(); err != nil {
			return "", err
		}
		content, err := os.ReadFile(origin)
		if errors.Is(err, fs.ErrNotExist) {
			return "", nil
		} else if err != nil {
			return "", err
		}
		text = string(content)
	}
	text = strings.TrimSpace(text)
	if len(text) < shortestKey {
		return "", connectors.WithRemedy(fmt.Errorf("the key in %s has fewer than %d characters", origin, shortestKey), "make one with: openssl rand -hex 32")
	}
	return Key(text), nil
}

// makeKey writes the key file, unless another process gets there first, and reads it.
func makeKey() (Key, error) {
	path, err := keyFile()
	if err != nil {
		return "", err
	}
	draft := path + "." + rand.Text()
	defer os.Remove(draft)
	if err = os.MkdirAll(filepath.Dir(path), home.DirMode); err == nil {
		err = home.Replace(draft, []byte(rand.Text()+rand.Text()+"\n"))
	}
	if err == nil {
		err = os.Link(draft, path)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return "", connectors.WithRemedy(fmt.Errorf("make the cluster's key: %w", err), "set %s instead", keyVariable)
	}
	return findKey()
}

func errOtherKey(what string) error {
	return connectors.WithRemedy(fmt.Errorf("%s a key that this machine does not have", what),
		"set %s to the workers' key, which the first of them keeps in tap/cluster.key under its user's configuration folder", keyVariable)
}

func (k Key) derive(purpose string, length int) []byte {
	derived, _ := hkdf.Key(sha256.New, []byte(k), nil, "tap cluster "+purpose, length) // only a huge length fails
	return derived
}

// fingerprint tells keys apart, and may be shown.
func (k Key) fingerprint() string { return hex.EncodeToString(k.derive("fingerprint", 4)) }

func (k Key) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(k.derive("seal", 32)) // the length is valid
	aead, _ := cipher.NewGCMWithRandomNonce(block)  // and the block is AES
	return aead
}

// seal compresses and encrypts. The result opens only for the same owner.
func (k Key) seal(content []byte, owner string) []byte {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write(content) // a buffer takes everything
	_ = packer.Close()
	return k.cipher().Seal([]byte{sealVersion}, nil, packed.Bytes(), []byte(owner))
}

func (k Key) open(sealed []byte, owner string) ([]byte, error) {
	body, known := bytes.CutPrefix(sealed, []byte{sealVersion})
	if !known {
		return nil, errNewer
	}
	packed, err := k.cipher().Open(nil, nil, body, []byte(owner))
	if err != nil {
		return nil, errOtherKey("the flow's progress is sealed with")
	}
	unpacker, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(unpacker)
}

// openCheckpoint is empty for a group that has none.
func (p progress) openCheckpoint(key Key, consumer string) (state.Excerpt, error) {
	if p.Checkpoint == nil {
		return state.Excerpt{}, nil
	}
	content, err := key.open(p.Checkpoint, consumer)
	if err != nil {
		return state.Excerpt{}, err
	}
	return decodeUpTo[state.Excerpt](int(state.CurrentFormat), content)
}

// sealCheckpoint is the reverse of [progress.openCheckpoint].
func sealCheckpoint(store *state.Store, key Key, consumer string, groups int) ([]byte, error) {
	checkpoint, err := engine.Checkpoint(store)
	if err != nil {
		return nil, err
	}
	content, err := json.Marshal(checkpoint)
	if err != nil {
		return nil, err
	}
	sealed := key.seal(content, consumer)
	if limit := maxCheckpointBytes / groups; len(sealed) > limit {
		return nil, connectors.WithRemedy(fmt.Errorf("%w: it takes %d kB, and the limit is %d kB", engine.ErrTooLarge, len(sealed)>>10, limit>>10),
			"divide its tables among several flows, or mend the rows that it rejects")
	}
	return sealed, nil
}

// maxFaultBytes keeps an error that quotes a huge value from filling a heartbeat.
const maxFaultBytes = 4 << 10

// fault is an error on its way through Temporal. Only one that cannot quote a row is Plain.
type fault struct {
	Plain  string `json:"plain,omitempty"`
	Sealed []byte `json:"sealed,omitempty"`
	// Worker has a sealed one in its log.
	Worker string `json:"worker,omitempty"`
}

func plainFault(worker string, cause error) *fault {
	return &fault{Plain: fmt.Sprintf("worker %s: %v", worker, cause)}
}

func (k Key) sealFault(worker, text string) *fault {
	if len(text) > maxFaultBytes {
		text = strings.ToValidUTF8(text[:maxFaultBytes/2]+" ... "+text[len(text)-maxFaultBytes/2:], "")
	}
	return &fault{Worker: worker, Sealed: k.seal([]byte(text), worker)}
}

// text is empty for no fault.
func (f *fault) text(key Key) string {
	if f == nil {
		return ""
	} else if f.Sealed == nil {
		return f.Plain
	}
	text, err := key.open(f.Sealed, f.Worker)
	if err != nil {
		return errOtherKey(fmt.Sprintf("the cause is in the log of worker %s; as it may quote a row, it is sealed here with", f.Worker)).Error()
	}
	return string(text)
}
