// Command flakevet runs the analyzers of flakekit vet under go vet:
//
//	go vet -vettool="$(which flakevet)" ./...
package main

import (
	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/flakekit/flakekit/flakevet"
)

func main() { unitchecker.Main(flakevet.Analyzers()...) }
