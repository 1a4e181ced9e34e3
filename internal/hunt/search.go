package hunt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/aim"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
)

const (
	// longSuite is how long a package's tests must take for a trial to run only some of
	// them. That can break tests which lean on others, and then costs runs.
	longSuite = time.Minute
	// mostInPart keeps the flag that chooses tests to a length that a command line takes.
	mostInPart = 200
	maxPaths   = 2000
)

// search is the hunt in one package.
type search struct {
	code   *source.Code
	pkg    *gotest.Package
	suite  *launch.Suite // nil until a control has finished
	config Config
	// strategy fills in the review. In a hunt that is every fault's search, and in a chase the present step's.
	strategy func(*fault.Review)
	long     time.Duration

	share
	// scope chooses the tests of all of the search's runs.
	scope aim.Scope

	// These are for a chase, whose runs go on until awaited is true.
	target  *aim.Target
	awaited func([]gotest.Event) bool
	// controlsDue is the number of first controls to start.
	controlsDue int
	// spent is how many trials a chase has already searched for leads (failures under a schedule).
	// followedInVain says that the last leads confirmed nothing.
	spent          int
	followedInVain bool

	// fresh gives all of its runs new servers.
	fresh bool
	// forChance is as much time as the runs may take that only follow up failures which also come by themselves. 0 is no limit.
	forChance time.Duration

	repeats repeats
	history experiment.History
	review  fault.Review // of the history as it stands
	// unproven holds the tests whose failures are accepted, and which have yet to pass with no fault. broken holds
	// those that have had every chance to.
	unproven, broken []string
	// running holds the trials under way, by their numbers.
	running map[int]*experiment.Trial
	started int
	// waiting says that nothing can be asked until a running trial has ended.
	waiting bool
	hurry   bool // as for Pack

	// What the controls show.
	controls [][]*probe.Record // their requests
	// surveyed says that one has told of points in Go code.
	surveyed   bool
	usualWaits map[string]time.Duration
	ends       map[string]int // how many tests or specs of each name a run has

	surpluses []trace.Surplus // from trials in which no test need have failed
	// announced holds the findings that the log has told of, by the line that it has for each.
	announced map[string]fault.Case
	// vetted and dir, the report folder, are set when the trials begin.
	vetted vetter
	dir    string
	// controlRuns caches the first controls' traces, since most findings are compared with them.
	controlRuns map[*experiment.Trial]*trace.Run
	inquiries   map[subject]*explain.Inquiry
}

func newSearch(c Config, pkg *gotest.Package) *search {
	s := &search{
		share: share{shard: c.Shard, shards: c.Shards}, hurry: c.Since != "",
		code: source.New(pkg.Module), pkg: pkg, config: c, long: cmp.Or(c.long, longSuite),
		running: map[int]*experiment.Trial{}, usualWaits: map[string]time.Duration{}, ends: map[string]int{}, announced: map[string]fault.Case{},
		controlRuns: map[*experiment.Trial]*trace.Run{}, inquiries: map[subject]*explain.Inquiry{},
	}
	s.strategy = s.hunt
	return s
}

// known returns what the faults are told of the package.
func (s *search) known() fault.Suite {
	return fault.Suite{
		Code: s.code, History: &s.history, Controls: s.controls,
		Faults: faults.Chosen(s.config.Faults), MaxDelay: s.config.MaxDelay, Strict: s.config.Strict, ChanceIsSpent: s.isChanceSpent(), HasTimeToSpare: !s.hurry,
		ChasesFrame: s.target != nil && s.target.Outside, Declared: s.declared,
		PassesOver: s.passesOver, Accepted: s.isAccepted,
		SeeksWrite: s.ownsWrite, IgnoredWrite: s.whyIgnored, HasBrokenRetry: s.hasBrokenRetry, TraceOf: s.traceOf,
	}
}

// hunt is the strategy of a hunt: each chosen fault's search, within the hunt's share of the package.
func (s *search) hunt(r *fault.Review) {
	for _, f := range faults.Chosen(s.config.Faults) {
		known := s.known()
		switch share := f.About().Share; {
		case share == fault.ByTest:
			s.within(r, func(r *fault.Review) { f.Review(known, r) })
		case share == fault.ByWrite:
			f.Review(known, r)
		case s.inShard(s.pkg.ImportPath):
			known.PassesOver = s.isIgnored
			f.Review(known, r)
		}
	}
	s.within(r, s.recheck)
	s.checkBroken(r)
	if s.config.Since != "" {
		s.gate(r)
	}
}

// isAccepted reports whether a comment or the baseline accepts an answer's failure.
func (s *search) isAccepted(a experiment.Answer) bool {
	return s.isIgnored(a) || s.config.accepted != nil && s.config.accepted.Has(s.keyOfFailure(a))
}

// whyIgnored returns the reason that a comment gives for accepting a call path's write, or "".
func (s *search) whyIgnored(path string) string {
	reason, _ := s.code.Ignored(source.Frames(path))
	return reason
}

// passesOver reports whether an answer's failure is not for this hunt to report.
func (s *search) passesOver(a experiment.Answer) bool { return !s.owns(a.Test) || s.isIgnored(a) }

// isIgnored reports whether the user has accepted an answer's failure, by a comment on its
// line or on that of the write that it lost.
func (s *search) isIgnored(a experiment.Answer) bool {
	lines := []call.Frame{{At: a.Failure.Location}}
	if lost, direct := a.Lost(); direct {
		lines = append(lines, source.Frames(lost.Path)...)
	}
	reason, _ := s.code.Ignored(lines)
	return reason != ""
}

func (s *search) addControl(a *launch.Attempt) error {
	run, err := trial.Read(a)
	if err != nil {
		return err
	}
	s.suite = a.Suite
	s.learn(run)
	s.history.Add(&experiment.Trial{Package: s.pkg.ImportPath, Folder: a.Folder, First: true, Warm: a.Warm, Outcomes: run.Outcomes(), Events: run.Events})
	return nil
}

// learn records the requests, wait times and tests of one of the first controls, as what is usual.
func (s *search) learn(control *trace.Run) {
	s.controls = append(s.controls, control.Requests())
	s.surveyed = s.surveyed || slices.ContainsFunc(control.Records, func(r *probe.Record) bool { return r.What == probe.Reached })
	control.Waits(s.usualWaits)
	for test, n := range trial.CountEnds(control.Events) {
		s.ends[test] = max(s.ends[test], n)
	}
}

// reconsider has the strategies read the history again.
func (s *search) reconsider() error {
	s.review, s.waiting = fault.Review{}, false
	s.strategy(&s.review)
	s.askNewServers(&s.review)
	// A chase explains in a step of its own, and a simulated hunt has no traces.
	if s.target == nil && s.dir != "" {
		if err := s.inquire(&s.review); err != nil {
			return err
		}
	}
	// A run in another order moves all tests, but those that --since didn't choose get no other fault.
	s.review.Reaches = slices.DeleteFunc(s.review.Reaches, func(reach fault.Reach) bool { return !s.isChosen(reach.Test) })
	if len(s.review.Sites) > maxPaths {
		return fmt.Errorf("%s writes through %d call paths, and the limit is %d: hunt a part at a time, with --run or --focus", s.pkg.ImportPath, len(s.review.Sites), maxPaths)
	}
	return nil
}

// next returns the trial to start, with no outcomes yet, or nil. args are the user's.
func (s *search) next(args []string) *experiment.Trial {
	if s.controlsDue > 0 {
		s.controlsDue--
		return &experiment.Trial{Package: s.pkg.ImportPath, First: true}
	}
	if s.repeats.underWay() {
		return s.nextRepeat()
	}
	if s.waiting {
		return nil
	}
	var running []experiment.Question
	for _, t := range s.running {
		running = append(running, t.Asked...)
	}
	wanted := slices.DeleteFunc(slices.Clone(s.review.Questions), func(q experiment.Question) bool { return s.awaitsTimeout(q, running) })
	// In a long suite, a question that needs all of it would make the quick runs slow.
	long := s.took(s.history.Tests()) >= s.long
	for _, whole := range []bool{true, false} {
		otherSort := func(q experiment.Question) bool { return (long && s.history.NeedsWhole(q)) != whole }
		open, underWay := slices.DeleteFunc(slices.Clone(wanted), otherSort), slices.DeleteFunc(slices.Clone(running), otherSort)
		if questions := s.pack(open, underWay); questions != nil {
			return &experiment.Trial{Package: s.pkg.ImportPath, Asked: questions, Part: s.part(questions, args)}
		}
	}
	s.waiting = true
	return nil
}

// With no API server a run costs next to nothing, and its stalls take turns. So it gets only mostPlainQuestions, and only
// their tests, once a package takes longPlainSuite.
const mostPlainQuestions, longPlainSuite = 16, time.Second

func (s *search) pack(open, underWay []experiment.Question) []experiment.Question {
	if !s.isPlain() {
		return s.history.Pack(open, underWay, s.hurry)
	}
	questions := s.history.Pack(open, underWay, true)
	return questions[:min(len(questions), mostPlainQuestions)]
}

// took returns how long those tests take, with no start-up and shut-down.
func (s *search) took(tests []string) (total time.Duration) {
	for _, test := range tests {
		if answers := s.history.Of(test); len(answers) > 0 && !answers[0].Frame {
			total += answers[0].Took
		}
	}
	return total
}

// part returns the flags that run only a part of the suite: roughly the tests that the questions need. It
// returns nil if that wouldn't save enough time.
func (s *search) part(questions []experiment.Question, args []string) (flags []string) {
	tests := s.history.Part(questions)
	all := s.took(s.history.Tests())
	long := s.long
	if s.isPlain() {
		long = min(long, longPlainSuite)
	}
	if all < long || s.took(tests) > all*2/3 || s.target != nil {
		return nil
	}
	return s.filter(tests, args)
}

// filter returns the flags that run some tests, or nil if there can be none.
func (s *search) filter(tests, args []string) []string {
	isSpec := func(test string) bool {
		return slices.ContainsFunc(s.history.Of(test), func(a experiment.Answer) bool { return a.Spec })
	}
	named := slices.DeleteFunc(slices.Clone(tests), func(test string) bool { return strings.Contains(test, "/") && !isSpec(test) })
	if s.scope.Flags != nil || len(tests) == 0 || len(named) > mostInPart {
		return nil
	}
	filter := trial.Filter(tests, isSpec)
	// A second filter of the same sort would widen the user's, or replace it.
	name, _, _ := strings.Cut(filter[1:], "=")
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(strings.TrimLeft(arg, "-"), name) }) {
		return nil
	}
	return []string{filter}
}
