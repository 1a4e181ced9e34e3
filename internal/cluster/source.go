package cluster

import "embed"

// Source is this package, for compiling into a suite. This file stays out of that.
//
//go:embed *.go
var Source embed.FS
