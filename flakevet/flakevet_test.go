package flakevet_test

import (
	"fmt"
	"testing"

	"github.com/flakekit/flakekit/flakevet"
	"github.com/flakekit/flakekit/internal/typed/typedtest"
)

func TestAnalyzers(t *testing.T) {
	for _, analyzer := range flakevet.Analyzers() {
		t.Run(analyzer.Name, func(t *testing.T) { typedtest.Run(t, analyzer, "shop/"+analyzer.Name) })
	}
}

// A driver takes the list: for go vet that is unitchecker.Main(flakevet.Analyzers()...), and a
// module plugin of golangci-lint returns it from BuildAnalyzers.
func ExampleAnalyzers() {
	for _, analyzer := range flakevet.Analyzers() {
		fmt.Println(analyzer.Name)
	}
	// Output:
	// norefetch
	// lostchange
	// globalexpect
	// swallowederror
	// stalepoll
}
