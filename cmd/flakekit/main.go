// Command flakekit measures, provokes and explains flaky tests of Kubernetes operators.
package main

import (
	"os"

	"github.com/flakekit/flakekit/internal/cli"
)

func main() { os.Exit(cli.Main()) }
