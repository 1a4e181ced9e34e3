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

	open    map[string]*goTest
	serial  *goTest // the top-level test that has the process to itself
	current *goTest // whose output this is
	entry   *entry  // the log entry that is being continued
	started int

	begun    bool
	ended    bool // the closing PASS or FAIL was seen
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
	line = strings.TrimLeft(line, " ")
	if line == "PASS" || line == "FAIL" {
		g.ended = len(g.open) == 0
		return true
	}
	if len(line) < 4 || line[:4] != "=== " && line[:4] != "--- " {
		return false
	}
	verb, name, _ := strings.Cut(line[4:], " ")
	name, _, _ = strings.Cut(strings.TrimLeft(name, " "), " ") // Names have no spaces; a duration follows.
	t := g.open[name]
	switch {
	case verb == "RUN":
		g.run(name)
	case verb == "NAME":
		g.current = t
	case t == nil:
	case verb == "PAUSE":
		t.paused = true
		g.release(t)
	case verb == "CONT":
		t.paused, g.current = false, t
	case verb == "PASS:", verb == "FAIL:", verb == "SKIP:":
		g.finish(t, verb)
	}
	return true
}

func (g *goTests) run(name string) {
	t := &goTest{name: name, order: g.started}
	// A subtest's own name may hold slashes, so look for the nearest open ancestor.
	for prefix := name; t.parent == nil && strings.Contains(prefix, "/"); {
		prefix = prefix[:strings.LastIndexByte(prefix, '/')]
		t.parent = g.open[prefix]
	}
	if t.parent == nil {
		// No top-level test starts while another runs. If one seems to, a test is
		// passing on the output of another test binary.
		if name == "" || strings.Contains(name, "/") || g.serial != nil || g.current != nil && !g.current.paused {
			return
		}
		g.serial = t
	}
	g.started++
	g.open[name], g.current, g.begun, g.ended = t, t, true, false
}

func (g *goTests) release(t *goTest) {
	if g.serial == t {
		g.serial = nil
	}
	g.current = t.parent
}

func (g *goTests) finish(t *goTest, verb string) {
	delete(g.open, t.name)
	g.release(t)
	if earlier := len(g.failures); g.timeline != nil {
		defer func() {
			e := Event{At: time.Now(), Test: Test{Name: t.name}, Failed: verb == "FAIL:", Skipped: verb == "SKIP:"}
			if len(g.failures) > earlier {
				f := g.failures[earlier].Failure
				e.Failure = &f
			}
			g.timeline.add(e)
		}()
	}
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
		f.Location, f.Message = e.location, clip(e.message.String())
	}
	if f.explicit || !t.childFailed && !t.raced {
		g.failures = append(g.failures, f)
	}
	if t.raced && !t.childFailed {
		g.failures = append(g.failures, goFailure{Failure{Test: f.Test, Kind: DataRace}, true})
	}
}

var (
	logCall   = regexp.MustCompile(`\.(Logf?|Skipf?)\(`)
	errorCall = regexp.MustCompile(`\.(Errorf?|Fatalf?|Should|ShouldNot|To|ToNot|NotTo)\(|\b(assert|require)\.`)
	entryHead = regexp.MustCompile(`^(\S.*?\.go:\d+):(?: |$)`)
)

// Asserts reports whether a file:line calls a function that is known to fail a test.
func (m *Module) Asserts(location string) bool { return errorCall.MatchString(m.SourceLine(location)) }

// output takes any other line. t.Log and t.Error print alike, so the line of
// source that an entry names decides which it was.
func (g *goTests) output(line []byte) {
	rest, indented := bytes.CutPrefix(line, []byte("    "))
	if more, ok := bytes.CutPrefix(rest, []byte("    ")); ok && g.entry != nil {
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
	if t.explicit != nil || logCall.MatchString(source) {
		return
	}
	g.entry = &entry{location, text{limit: maxMessage + 1}}
	g.entry.message.add(message)
	if errorCall.MatchString(source) {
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
		g.failures = append(g.failures, goFailure{Failure{Test{Name: t.name}, Failed, e.location, clip(e.message.String())}, true})
	}
	for ; t != nil; t = t.parent {
		g.cases = append(g.cases, Case{Test{Name: t.name}, true})
	}
}
