package probe

import (
	"hash/fnv"
	"slices"
	"time"
)

// Point is a sort of moment at which the probe can hold something up. Whatever feeds the probe names it.
type Point string

// The points.
const (
	// AtEvent is a watch event, on its way to a cache.
	AtEvent Point = "event"
	// AtWrite is a write that isn't the test's, on its way to the server.
	AtWrite Point = "write"
	// AtTestWrite is the test itself, once a write of its own has landed.
	AtTestWrite Point = "test-write"
	// AtPoll is the test itself, just before the poll that would end a wait.
	AtPoll Point = "poll"
	// AtStart is the start of a webhook server, a cache or a first sync. In a Schedule it takes in AtControllerStart.
	AtStart           Point = "start"
	AtControllerStart Point = "controller-start"

	// The rest are in Go code, and are for a fault's own code to act at. AtStep is a statement, AtWalk the walk of a map,
	// AtReading a reading of the clock, and AtTimeout the start of a timer.
	AtStep    Point = "step"
	AtWalk    Point = "walk"
	AtReading Point = "reading"
	AtTimeout Point = "timeout"
)

// Covers reports whether a Schedule with the point p holds things at other.
func (p Point) Covers(other Point) bool {
	return p != "" && p == other || p == AtStart && other == AtControllerStart
}

// PausesTest reports whether it is the test that is held.
func (p Point) PausesTest() bool { return p == AtTestWrite || p == AtPoll }

// IsStart reports whether it is a part of a manager that is held.
func (p Point) IsStart() bool { return AtStart.Covers(p) }

// Schedule is a way of holding everything at one point.
type Schedule struct {
	At Point `json:"at"`
	// Reversed releases things in the opposite sequence.
	Reversed bool `json:"reversed,omitempty"`
	// Lingers keeps the last thing that is held for its whole stall, once in each test.
	Lingers bool `json:"lingers,omitempty"`
	// Stills keeps a waiting test from polling while things linger, so that a controller's timer fires before the test acts.
	Stills bool `json:"stills,omitempty"`
}

// Hold is a schedule as one test gets it. The zero Hold holds nothing.
type Hold struct {
	Schedule
	// Stall is the longest stall to imitate.
	Stall time.Duration `json:"stall"`
	// Only, if set, lists all that is held. What comes first in it is released first.
	Only []Scope `json:"only,omitempty"`
	// Inherits keeps what the test before has left held at the same point.
	Inherits bool `json:"inherits,omitempty"`
	// Usually things are released one by one for a test that waits, unless the wait's timeout is within the Stall.
	// AlwaysSteps does so for those waits too, and NeverSteps for none.
	AlwaysSteps bool `json:"alwaysSteps,omitempty"`
	NeverSteps  bool `json:"neverSteps,omitempty"`
	// Detour keeps the holds from a failure that is known already.
	Detour Detour `json:"detour,omitzero"`
}

// Detour spares a test until it has got past a line at which holds would fail it. Its zero value spares nothing.
type Detour struct {
	// Before lists the call paths of the test's requests and waits up to that line. It is past at any other.
	Before []string `json:"before,omitempty"`
	// Until then, what is in Scopes isn't held if it concerns one of the Objects, or if none is named. With All,
	// nothing is held.
	Scopes  []Scope  `json:"scopes,omitempty"`
	Objects []string `json:"objects,omitempty"`
	All     bool     `json:"all,omitempty"`
}

// Taken reports whether the detour spares anything.
func (d Detour) Taken() bool { return d.All || len(d.Scopes) > 0 }

func (d Detour) spares(r *Record) bool {
	inScope := slices.ContainsFunc(d.Scopes, func(s Scope) bool { return s.Covers(r.Scope()) })
	return d.All || inScope && (len(d.Objects) == 0 || slices.Contains(d.Objects, r.Name))
}

// Scope is one thing that can be held: a resource's events, one call path's writes of a
// resource or, with no resource, one call path's waits. For a start, Resource is the
// Record's Part. In a Hold, no path means any.
type Scope struct {
	Resource string `json:"resource"`
	Path     string `json:"path,omitempty"`
}

// Covers reports whether s, as part of a Hold, takes in other.
func (s Scope) Covers(other Scope) bool {
	return s.Resource == other.Resource && (s.Path == "" || s.Path == other.Path)
}

// Rank returns a scope's place in the order of release, lowest first, and whether o holds it.
func (o Hold) Rank(scope Scope) (rank uint32, held bool) {
	if o.Only != nil {
		i := slices.IndexFunc(o.Only, func(s Scope) bool { return s.Covers(scope) })
		return uint32(i), i >= 0
	}
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(scope.Resource + " " + scope.Path))
	if o.Reversed {
		return ^sum.Sum32(), true
	}
	return sum.Sum32(), true
}

// Spot is a point in Go code, as one family of goroutines passes it.
type Spot struct {
	// At is a file:line, below the module's root or else below a library's import path.
	At string `json:"at"`
	// After says that it follows the code on that line.
	After bool `json:"after,omitempty"`
	// Family is as in call.Stack.Family. It is empty if any goroutine is meant.
	Family string `json:"family,omitempty"`
}
