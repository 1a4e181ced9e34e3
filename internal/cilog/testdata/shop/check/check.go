// Package check is a helper that tests share.
package check

import "testing"

func Ready(t *testing.T, phase string) {
	if phase != "Ready" {
		t.Fatalf("the phase is %s", phase)
	}
}
