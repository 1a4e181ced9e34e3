// Package flakekit_test checks promises about the module as a whole.
package flakekit_test

import (
	"flag"
	"strings"
	"testing"

	_ "github.com/flakekit/flakekit/conflictinjector"
	_ "github.com/flakekit/flakekit/testkit"
)

func TestImportingRegistersNoFlag(t *testing.T) {
	flag.VisitAll(func(f *flag.Flag) {
		if !strings.HasPrefix(f.Name, "test.") {
			t.Errorf("the flag -%s is registered", f.Name)
		}
	})
}
