package cluster

import "testing"

func TestEndToEnd(t *testing.T) {
	t.Fatal("invalid configuration: no configuration has been provided")
}
