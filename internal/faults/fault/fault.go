// Package fault says what a fault is: the interface that each has, and what it is given and gives back.
package fault

import (
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

// Fault is a way of making a rare failure happen.
type Fault interface {
	About() About
	// Review is its search. It adds to r the questions that it wants asked next, and what the answers so far mean.
	// r already has those of the faults before it. Review keeps no state: all follows from s.History.
	Review(s Suite, r *Review)
	// When completes "it failed when", for a case that isn't a finding.
	When(s Suite, c Case) string
	// Describe adds to a finding, and to its recipe, what is particular to the fault.
	Describe(s Suite, c Case, d *Draft) error
	// Replay says how to make a finding happen again, in the code as it is now.
	Replay(p Player) (Script, error)
}

// Explainer is a Fault that finds the causes of its own findings. Any other's are found by an explain.Inquiry.
type Explainer interface {
	// Explain takes a confirmed case. Like Review, it returns questions until it has an answer.
	Explain(s Suite, c Case) (explain.Result, []experiment.Question)
}

// About is what is known of a fault before any run.
type About struct {
	// Name is for --faults, and Does for its help.
	Name, Does string
	// Optional says that it is tried only if it is named.
	Optional bool
	// Letter begins the IDs of its findings, and Heading their text.
	Letter  rune
	Heading string
	// With and Without follow the two counts of a finding, as in "3 of 3 with the error, 0 of 4 with none".
	// Without is empty if there is only one.
	With, Without string
	// Needs lists what it can't be tried in full without.
	Needs []probe.Ability
	Share Share
	// Inside has the source of its own code in the suite, in a folder named inside whose New returns a tap.Part, or in one
	// named woven whose New returns a points.Part.
	// It is nil if the probe's holds are all that the fault needs.
	Inside fs.FS
}

// Share is how a fault's work is split among shards, and cut down by --since.
type Share int

// The shares.
const (
	ByTest    Share = iota // the hunt drops the questions about other tests
	ByWrite                // the fault heeds Suite.SeeksWrite
	ByPackage              // one shard does it all
)

// Suite is what a fault knows of the package that is hunted.
type Suite struct {
	Code    *source.Code
	History *experiment.History
	// Controls holds the requests of each of the first runs.
	Controls [][]*probe.Record
	// Faults, MaxDelay and Strict are what the user has asked for.
	Faults   []Fault
	MaxDelay time.Duration
	Strict   bool
	// ChanceIsSpent says that the failures which also come by themselves have had their share of the runs.
	ChanceIsSpent bool
	// HasTimeToSpare says that most of the budget is left, for questions that are Optional.
	HasTimeToSpare bool
	// ChasesFrame says that the failure to bring back is outside the tests.
	ChasesFrame bool

	// PassesOver reports whether a failure is not to be looked into. Accepted reports whether the user has
	// accepted it, so that the rest of its test is still to be hunted.
	PassesOver, Accepted func(experiment.Answer) bool
	// These take the call path of a write. IgnoredWrite returns the reason for which the user has accepted it, or "".
	// HasBrokenRetry reports whether the source shows that the retry around it can't work.
	SeeksWrite, HasBrokenRetry func(path string) bool
	IgnoredWrite               func(path string) string
	// Declared returns the line of a test, or "".
	Declared func(test string) string
	// TraceOf reads the run that an answer is from. It is not for Review.
	TraceOf func(experiment.Answer) (*trace.Run, error)
}

// Contested reports whether the controls show a controller in the tests' process.
func (s Suite) Contested() bool {
	return slices.ContainsFunc(s.Controls, func(control []*probe.Record) bool {
		return slices.ContainsFunc(control, func(r *probe.Record) bool { return r.Caller != call.ByTest && r.Resource != "" })
	})
}

// Sends reports whether the controls show any request while a test runs.
func (s Suite) Sends(test string) bool {
	return slices.ContainsFunc(s.History.Firsts(test), func(a experiment.Answer) bool { return a.Requests })
}

// Kind returns the kind of a resource's objects, or the resource if the controls don't show that.
func (s Suite) Kind(resource string) string {
	for _, control := range s.Controls {
		if i := slices.IndexFunc(control, func(r *probe.Record) bool { return r.Kind != "" && r.Qualified() == resource }); i >= 0 {
			return control[i].Kind
		}
	}
	return resource
}

// Draft is a finding that has what every fault's has.
type Draft struct {
	result.Finding
	Recipe    Recipe
	Explained explain.Result
}

// Listed joins some words with commas and an "and".
func Listed(items []string) string {
	if last := len(items) - 1; last > 0 {
		return strings.Join(items[:last], ", ") + " and " + items[last]
	}
	return strings.Join(items, "")
}
