package completion

import (
	"testing"

	"tap/flowdsl"
)

func TestEverySlotIsADeclaredParameter(t *testing.T) {
	slots := site{walker: &walker{Request: &Request{}, levels: []level{{}}}}.slots()
	for _, topic := range flowdsl.Topics() {
		for _, param := range topic.Params {
			delete(slots, topic.Name+"."+param.Name)
		}
	}
	for key := range slots {
		t.Errorf("no function or method has the parameter %s", key)
	}
}
