// Package result has the types of a report. They are the format of report.json, and what is stored of a hunt's findings.
package result

import (
	"fmt"
	"strconv"

	"github.com/flakekit/flakekit/internal/run/gotest"
)

// Version is that of the report folder's format.
const Version = 1

// Limits of a campaign, far above real use.
const (
	MaxRuns   = 1_000_000
	MaxShards = 10_000
)

// Report is the outcome of a campaign, and the content of report.json. Paths of
// source files are relative to the tested module's root, and those of logs to
// the report folder.
type Report struct {
	// Dir is the report folder.
	Dir string `json:"-"`
	// Version is that of the format.
	Version int `json:"version"`

	// Runs counts the runs that gave a result, and FailedRuns those of them in
	// which anything failed.
	Runs       int      `json:"runs"`
	FailedRuns int      `json:"failedRuns"`
	Interval   Interval `json:"interval"`
	// PlannedRuns is 0 if only time limited them.
	PlannedRuns int `json:"plannedRuns"`
	// IncompleteRuns counts the runs in which some package gave no result. Those
	// in which no package did are not among Runs.
	IncompleteRuns int `json:"incompleteRuns"`
	// WarmRuns counts the packages' runs that had warm servers.
	WarmRuns int `json:"warmRuns,omitempty"`
	// TroubledRuns counts the attempts that harness trouble spoiled.
	TroubledRuns int `json:"troubledRuns"`
	// Gaps says, in words, why the job was not done in full. It is empty if it was.
	Gaps []string `json:"gaps"`
	// Notes are other things to know about the figures.
	Notes []string `json:"notes"`
	// Seconds is the time taken, without compiling; of shards, the longest.
	Seconds float64 `json:"seconds"`
	// History has a letter for each of the first 10,000 runs: '.' passed,
	// 'F' failed, '-' no result.
	History string `json:"history"`

	// ModuleDir is the tested module's folder within its git repository.
	ModuleDir string `json:"moduleDir,omitempty"`
	// ModuleDirs holds that folder for each package of another module, as in a go.work.
	ModuleDirs map[string]string `json:"moduleDirs,omitempty"`

	Campaign Campaign `json:"campaign"`
	Load     Load     `json:"load"`
	// Conditions is nil in the reports of the first release.
	Conditions *Conditions `json:"conditions,omitempty"`
	Tests      []Test      `json:"tests"`
	Groups     []Group     `json:"groups"`
	Trouble    []Trouble   `json:"trouble"`
	Findings   []Finding   `json:"findings"`
	// Accepted holds the findings that a baseline has. They are not among Findings.
	Accepted []Finding `json:"accepted,omitempty"`
	// Hunt is set by flakekit hunt. The runs above are then its controls, with no fault.
	Hunt *Hunt `json:"hunt,omitempty"`
}

// Rate returns the suite's failure rate.
func (r *Report) Rate() Rate { return Rate{r.FailedRuns, r.Runs} }

// Conditions are the settings beyond the Campaign that can change a rate.
type Conditions struct {
	// Parallel is as in Config, and GoFlags is what go env GOFLAGS gave.
	Parallel int    `json:"parallel,omitempty"`
	Timeout  string `json:"timeout"`
	GoFlags  string `json:"goFlags,omitempty"`
}

// Load is how hard the machine was worked. A rate holds only for its load.
type Load struct {
	// CPUs is the number of processors that runs could use.
	CPUs float64 `json:"cpus"`
	// Parallel is the mean number of test processes at a time.
	Parallel float64 `json:"parallel"`
	// Busy is the mean share of those processors in use, by anyone. It is 0 if
	// the campaign was too short to measure.
	Busy float64 `json:"busy"`
	// RunSeconds and RunCPUSeconds are the mean cost of one package's run.
	RunSeconds    float64 `json:"runSeconds"`
	RunCPUSeconds float64 `json:"runCPUSeconds"`
}

// String describes the load in a few words.
func (l Load) String() string {
	s := fmt.Sprintf("%.1f at a time on %s CPUs", l.Parallel, strconv.FormatFloat(l.CPUs, 'g', 3, 64))
	if l.Busy > 0 {
		s += fmt.Sprintf(", %.0f%% busy", 100*l.Busy)
	}
	return s
}

// Test is the record of a Go test, a subtest or a Ginkgo spec.
type Test struct {
	Package string `json:"package"`
	// Name ends in a spec's file and line if another spec has the same text.
	Name string `json:"name"`
	// Runs counts only the runs in which it ran.
	Runs     int      `json:"runs"`
	Failures int      `json:"failures"`
	Interval Interval `json:"interval"`
	// Kinds counts its own failures. It is empty for a test that failed only
	// because its subtests or specs did.
	Kinds map[Kind]int `json:"kinds,omitempty"`
	// History is as in Report, for a test that failed.
	History string `json:"history,omitempty"`
}

// Rate returns the test's failure rate.
func (t Test) Rate() Rate { return Rate{t.Failures, t.Runs} }

// Kind is the way in which something failed.
type Kind string

// The kinds of failure.
const (
	KindFailed      = Kind(gotest.Failed)      // an assertion or t.Error
	KindPanic       = Kind(gotest.Panic)       // or a fatal error of the runtime
	KindDataRace    = Kind(gotest.DataRace)    // reported by the race detector
	KindTimeout     = Kind(gotest.Timeout)     // flakekit's, go test's or Ginkgo's
	KindBeforeSuite = Kind(gotest.BeforeSuite) // no spec ran
	KindAfterSuite  = Kind(gotest.AfterSuite)  // or another node after the specs
	KindBadExit     = Kind(gotest.BadExit)     // an exit that no failed test explains
	KindRetried     = Kind(gotest.Retried)     // passed only through FlakeAttempts
)

// Group is the failures that have one location and, but for numbers and
// generated names, one message.
type Group struct {
	ID       string `json:"id"`
	Package  string `json:"package"`
	Kind     Kind   `json:"kind"`
	Location string `json:"location,omitempty"`
	// Callers are the tests' own lines that led to the Location, if that is in a helper outside the test files.
	Callers []string `json:"callers,omitempty"`
	// Message is that of the first failure.
	Message string `json:"message"`
	// Cause is a label for a well-known message, such as that of a 409.
	Cause string   `json:"cause,omitempty"`
	Tests []string `json:"tests"`
	// Failures counts the runs with this failure, and Runs the package's runs.
	Failures int `json:"failures"`
	Runs     int `json:"runs"`
	// WarmFailures and WarmRuns count those of them that had warm servers.
	WarmFailures int `json:"warmFailures,omitempty"`
	WarmRuns     int `json:"warmRuns,omitempty"`
	// Follows is the ID of a group that came first in every run that had this one, more often than chance explains.
	Follows string `json:"follows,omitempty"`
	// Unrecovered holds the lines at which a controller's write got a fault of Campaign.Inject,
	// and the controller hadn't recovered when the test failed.
	Unrecovered []string `json:"unrecovered,omitempty"`
	// Examples holds the first 20 runs with this failure.
	Examples []Example `json:"examples"`
	// Rerun is a shell command that repeats the package with the first example's seed.
	Rerun string `json:"rerun"`
}

// Example is one run of one package.
type Example struct {
	// Run counts from 1, over all shards.
	Run  int    `json:"run"`
	Seed int64  `json:"seed"`
	Log  string `json:"log,omitempty"`
	// Goroutines is the file with the dump taken at a timeout.
	Goroutines string `json:"goroutines,omitempty"`
}

// Trouble is a reason, other than the tests, for which runs had to be made again.
type Trouble struct {
	Package  string  `json:"package"`
	Reason   string  `json:"reason"`
	Attempts int     `json:"attempts"`
	Message  string  `json:"message"`
	Example  Example `json:"example"`
}

// NewHunt returns the report of a hunt or a chase that has no plain runs to count.
func NewHunt(campaign Campaign, hunt Hunt) *Report {
	hunt.Sites, hunt.Delays, hunt.Unconfirmed = []Site{}, []DelayTrial{}, []Unconfirmed{}
	return &Report{
		Version: Version, Interval: Rate{}.Interval(), Campaign: campaign, Hunt: &hunt,
		Gaps: []string{}, Notes: []string{}, Tests: []Test{}, Groups: []Group{}, Trouble: []Trouble{}, Findings: []Finding{},
	}
}
