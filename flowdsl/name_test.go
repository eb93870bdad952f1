package flowdsl_test

import (
	"testing"

	"tap/flowdsl"
)

func TestAFlowKnowsItsName(t *testing.T) {
	newShop(t, flowdsl.Options{}).expect(`flow = Flow("orders"); print("flow {} is ready".format(flow.name))`, "flow orders is ready\n")
}
