package probe

import "embed"

// Source is this package and those below it, for compiling into a suite. This file stays out of that.
//
//go:embed *.go points/*.go tap/*.go
var Source embed.FS
