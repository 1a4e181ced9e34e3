package gotest

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// goTests follows the testing package's verbose output.
type goTests struct {
	module   *Module
	timeline *Timeline // optional

	open   map[string]*goTest
	active int // the top-level tests that are open and not paused
	// doubled holds the finished tests of which a child process has run a namesake.
	doubled map[string]*goTest
	current *goTest // whose output this is
	entry   *entry  // the log entry that is being continued
	started int
	// inExample is set between an Example's verdict and the next frame, where its message is.
	inExample bool

	begun    bool
	ended    bool // the closing PASS or FAIL was seen
	passed   bool // and it was PASS
	cases    []Case
	failures []goFailure
}

type goTest struct {
	name        string
	order       int
	parent      *goTest
	paused      bool
	childFailed bool
	explicit    *entry // the first entry that is known to be an error
	likely      *entry // the last that is not known to be a plain log
	raced       bool
	// doubled is set if the test has seemed to start a second time, before its end.
	doubled bool
	// cases and failures are how many there were when it began.
	cases, failures int
}

type entry struct {
	location string
	message  text
}

type goFailure struct {
	Failure
	explicit bool
}

// frame takes one of the testing package's own lines, and says if it was one.
func (g *goTests) frame(line string) bool {
	g.entry = nil
	g.inExample = false
	line = strings.TrimLeft(line, " ")
	if line == "PASS" || line == "FAIL" {
		g.ended = len(g.open) == 0
		g.passed = g.ended && line == "PASS"
		return true
	}
	if len(line) < 4 || line[:4] != "=== " && line[:4] != "--- " {
		return false
	}
	verb, name, _ := strings.Cut(line[4:], " ")
	name, _, _ = strings.Cut(strings.TrimLeft(name, " "), " ") // Names have no spaces; a duration follows.
	t := g.open[name]
	isVerdict := verb == "PASS:" || verb == "FAIL:" || verb == "SKIP:"
	switch {
	case verb == "RUN":
		g.run(name)
	case verb == "NAME":
		g.current = t
	case t == nil && isVerdict && g.doubled[name] != nil:
		// The verdict before this one was the child's.
		g.forget(g.doubled[name])
		g.record(g.doubled[name], verb)
	case t == nil:
	case verb == "PAUSE":
		g.setPaused(t, true)
		g.current = t.parent
	case verb == "CONT":
		g.setPaused(t, false)
		g.current = t
	case isVerdict:
		g.finish(t, verb)
	}
	return true
}

func (g *goTests) run(name string) {
	if t := g.open[name]; t != nil {
		t.doubled = true
		return
	}
	t := &goTest{name: name, order: g.started, cases: len(g.cases), failures: len(g.failures)}
	// A subtest's own name may hold slashes, so look for the nearest open ancestor.
	for prefix := name; t.parent == nil && strings.Contains(prefix, "/"); {
		prefix = prefix[:strings.LastIndexByte(prefix, '/')]
		t.parent = g.open[prefix]
	}
	if t.parent == nil {
		// No top-level test starts while another runs. If one seems to, a test is
		// passing on the output of another test binary.
		if name == "" || strings.Contains(name, "/") || g.active > 0 {
			return
		}
		g.active++
	}
	delete(g.doubled, name)
	g.started++
	g.open[name] = t
	g.current = t
	g.begun, g.ended, g.passed = true, false, false
}

func (g *goTests) setPaused(t *goTest, paused bool) {
	if t.parent == nil && paused && !t.paused {
		g.active--
	}
	if t.parent == nil && !paused && t.paused {
		g.active++
	}
	t.paused = paused
}

// forget takes back what has been recorded of a test and its subtests since it began.
func (g *goTests) forget(t *goTest) {
	within := func(test Test) bool { return strings.HasPrefix(test.Name+"/", t.name+"/") }
	cases, failures := min(t.cases, len(g.cases)), min(t.failures, len(g.failures))
	g.cases = append(g.cases[:cases], slices.DeleteFunc(g.cases[cases:], func(c Case) bool { return within(c.Test) && (c.Failed || c.Name == t.name) })...)
	g.failures = append(g.failures[:failures], slices.DeleteFunc(g.failures[failures:], func(f goFailure) bool { return within(f.Test) })...)
}

func (g *goTests) finish(t *goTest, verb string) {
	delete(g.open, t.name)
	g.setPaused(t, true)
	g.current = t.parent
	if t.doubled {
		g.doubled[t.name] = t
	}
	if verb != "FAIL:" && t.childFailed {
		g.forget(t) // A test with a failed subtest can't pass, so those were a child process's.
	}
	earlier := len(g.failures)
	g.record(t, verb)
	if g.timeline == nil {
		return
	}
	e := Event{At: time.Now(), Test: Test{Name: t.name}, Failed: verb == "FAIL:", Skipped: verb == "SKIP:"}
	if len(g.failures) > earlier {
		f := g.failures[earlier].Failure
		e.Failure = &f
	}
	g.timeline.add(e)
}

func (g *goTests) record(t *goTest, verb string) {
	if verb == "SKIP:" {
		return
	}
	g.cases = append(g.cases, Case{Test{Name: t.name}, verb == "FAIL:"})
	if verb == "PASS:" {
		return
	}
	if t.parent != nil {
		t.parent.childFailed = true
	}
	f := goFailure{Failure{Test: Test{Name: t.name}, Kind: Failed}, t.explicit != nil}
	if e := cmp.Or(t.explicit, t.likely); e != nil {
		f.Kind, f.Location, f.Message = g.read(e)
	}
	if f.explicit || !t.childFailed && !t.raced {
		g.failures = append(g.failures, f)
		g.inExample = strings.HasPrefix(t.name, "Example")
	}
	if t.raced && !t.childFailed {
		g.failures = append(g.failures, goFailure{Failure{Test: f.Test, Kind: DataRace}, true})
	}
}

// read returns what an entry says. A framework that recovers from a panic, as testify does,
// reports it from outside the user's code, with the stack in the message.
func (g *goTests) read(e *entry) (kind Kind, location, message string) {
	message = e.message.String()
	head, stack, hasStack := strings.Cut(message, "\ngoroutine ")
	_, panicking, isPanic := strings.Cut(stack, "\npanic(")
	if at := g.module.firstFrame(panicking); hasStack && isPanic && at != "" {
		return Panic, at, clip(head)
	}
	return Failed, e.location, clip(message)
}

var (
	logCall   = regexp.MustCompile(`\.(Logf?|Skipf?)\(`)
	errorCall = regexp.MustCompile(`\.(Errorf?|Fatalf?|Should|ShouldNot|To|ToNot|NotTo)\(|\b(assert|require)\.`)
	entryHead = regexp.MustCompile(`^(\S.*?\.go:\d+):(?: |$)`)
)

// onlyLogs goes by the line's first call, so that t.Log(err.Error()) is a log.
func onlyLogs(source string) bool {
	logs, fails := logCall.FindStringIndex(source), errorCall.FindStringIndex(source)
	return logs != nil && (fails == nil || logs[0] < fails[0])
}

// Asserts reports whether a file:line calls a function that is known to fail a test.
func (m *Module) Asserts(location string) bool { return errorCall.MatchString(m.SourceLine(location)) }

// output takes any other line. Before Go 1.27, t.Log and t.Error print alike, so the line of
// source that an entry names decides which it was.
func (g *goTests) output(line []byte, markedAsError bool) {
	if g.inExample {
		f := &g.failures[len(g.failures)-1]
		if len(f.Message) < maxMessage {
			f.Message = clip(f.Message + "\n" + string(line))
		}
		return
	}
	rest, indented := bytes.CutPrefix(line, []byte("    "))
	if more, ok := bytes.CutPrefix(rest, []byte("    ")); ok && g.entry != nil && !markedAsError {
		g.entry.message.add(more)
		return
	}
	g.entry = nil
	t := g.current
	if !indented && t != nil && t.explicit == nil && g.module.Dir != "" {
		// The test's own output may have left the line unfinished.
		if at := bytes.Index(line, []byte("    "+g.module.Dir+"/")); at >= 0 {
			rest, indented = line[at+4:], true
		}
	}
	if !indented || t == nil || !bytes.Contains(rest, []byte(".go:")) {
		return
	}
	head := entryHead.FindSubmatch(rest[:min(len(rest), 1024)])
	if head == nil {
		return
	}
	message := rest[len(head[0]):]
	if bytes.HasPrefix(message, []byte("race detected during execution of test")) && bytes.Contains(head[1], []byte("testing/testing.go:")) {
		t.raced = true
		return
	}
	location := g.module.rel(string(head[1]))
	source := g.module.SourceLine(location)
	if t.explicit != nil || !markedAsError && onlyLogs(source) {
		return
	}
	g.entry = &entry{location, text{limit: maxMessage + 1}}
	g.entry.message.add(message)
	if markedAsError || errorCall.MatchString(source) {
		t.explicit = g.entry
	} else {
		t.likely = g.entry
	}
}

// running returns the tests that were under way and not waiting for a subtest.
func (g *goTests) running() []*goTest {
	waiting := map[*goTest]bool{}
	for _, t := range g.open {
		waiting[t.parent] = waiting[t.parent] || !t.paused
	}
	var leaves []*goTest
	for _, t := range g.open {
		if !t.paused && !waiting[t] {
			leaves = append(leaves, t)
		}
	}
	slices.SortFunc(leaves, func(a, b *goTest) int { return a.order - b.order })
	return leaves
}

// cutShort records that t and its ancestors failed by never finishing.
func (g *goTests) cutShort(t *goTest) {
	if e := t.explicit; e != nil {
		g.failures = append(g.failures, goFailure{Failure{Test: Test{Name: t.name}, Kind: Failed, Location: e.location, Message: clip(e.message.String())}, true})
	}
	for ; t != nil; t = t.parent {
		g.cases = append(g.cases, Case{Test{Name: t.name}, true})
	}
}
