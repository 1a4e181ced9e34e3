// Package faults lists the faults that a hunt can try. Each is in a package of its own below this one.
package faults

import (
	"io/fs"
	"slices"

	"github.com/flakekit/flakekit/internal/faults/clock"
	"github.com/flakekit/flakekit/internal/faults/maporder"
	"github.com/flakekit/flakekit/internal/faults/slowgoroutine"

	"github.com/flakekit/flakekit/internal/faults/apierror"
	"github.com/flakekit/flakekit/internal/faults/conflict"
	"github.com/flakekit/flakekit/internal/faults/delay"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/none"
	"github.com/flakekit/flakekit/internal/faults/slowcontroller"
	"github.com/flakekit/flakekit/internal/faults/slowstart"
	"github.com/flakekit/flakekit/internal/faults/slowtest"
	"github.com/flakekit/flakekit/internal/faults/testorder"
	"github.com/flakekit/flakekit/internal/faults/watchbreak"
	"github.com/flakekit/flakekit/internal/faults/watchlag"
)

// all is in the sequence of their reviews, in which a fault leaves alone the failures that an earlier one is looking
// into. So those that know at once which failures are theirs come before the delays, which may blame an earlier test's
// holds. Of the delays, the slowest comes first, so that its runs start first.
var all = []fault.Fault{
	conflict.Fault{},
	apierror.Fault{},
	watchbreak.Fault{},
	delay.Of(slowtest.Fault{}),
	delay.Of(watchlag.Fault{}),
	delay.Of(slowcontroller.Fault{}),
	delay.Of(slowstart.Fault{}),
	testorder.Fault{},
	maporder.Fault{},
	clock.Fault{},
	slowgoroutine.Fault{},
}

// All returns them.
func All() []fault.Fault { return slices.Clone(all) }

// Usual returns those that a hunt tries unless it is told which.
func Usual() []fault.Fault {
	return slices.DeleteFunc(All(), func(f fault.Fault) bool { return f.About().Optional })
}

// Chosen returns those that have one of some names.
func Chosen(names []string) []fault.Fault {
	return slices.DeleteFunc(All(), func(f fault.Fault) bool { return !slices.Contains(names, f.About().Name) })
}

// Named returns the fault of a finding, which may be none.Fault. It returns nil for one that this release lacks.
func Named(name string) fault.Fault {
	for _, f := range append(All(), none.Fault{}) {
		if f.About().Name == name {
			return f
		}
	}
	return nil
}

// Names returns those of some faults.
func Names(faults []fault.Fault) (names []string) {
	for _, f := range faults {
		names = append(names, f.About().Name)
	}
	return names
}

// Parts returns the source of the faults' own code, for compiling into a suite.
func Parts() (parts []fs.FS) {
	for _, f := range all {
		if part := f.About().Inside; part != nil {
			parts = append(parts, part)
		}
	}
	return parts
}
