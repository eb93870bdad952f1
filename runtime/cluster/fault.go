package cluster

import (
	"fmt"
	"strings"
)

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
