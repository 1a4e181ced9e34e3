// Package custom starts its suite from a file that is no test, with reporters of its own.
package custom

import (
	"testing"

	g "github.com/onsi/ginkgo"
)

func run(t *testing.T) {
	g.RunSpecsWithCustomReporters(t, "silent",
		[]g.Reporter{},
	)
}
