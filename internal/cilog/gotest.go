package cilog

import (
	"regexp"
	"slices"
	"strings"
)

// maxUndecided bounds the bytes of entries that are kept for tests whose result is still to come.
const maxUndecided = 256 << 10

// goTests follows the testing package's output. With -v a test's entries come before its
// result, and without it after.
type goTests struct {
	current string // the test whose output this is
	// undecided holds the first entry at each line of the tests that have no result yet, oldest first.
	undecided []*logged
	seen      map[place]bool
	size      int

	failed  []*failedTest
	omitted int
	// nested are the failed tests that the next entry may belong to, outermost first.
	nested []*failedTest

	// open is the entry that more deeply indented lines continue, or nil.
	open   *logged
	indent int
	crash  *crash
}

type place struct{ test, location string }

type logged struct {
	place
	message string
}

type failedTest struct {
	name, pkg string
	indent    int
	entries   []*logged
}

// crash is a panic, as far as it has been printed.
type crash struct {
	message string
	lines   int
	test    *failedTest // nil until its stack has begun
}

var (
	// The second form is gotestsum's.
	resultLine = regexp.MustCompile(`^--- (FAIL|PASS|SKIP): ()(\S+)|^=== (FAIL|SKIP): (\S+) (\S+)`)
	entryHead  = regexp.MustCompile(`^((?:/[^:]*|(?:[A-Za-z]:)?[^\s:]*)\.go:\d+):(?: |$)`)
	runningNow = regexp.MustCompile(`^(Test\S*) \(\d`)
)

// line takes a line, and its text without the indentation.
func (g *goTests) line(line, text string) {
	indent := indentOf(line)
	if g.crash != nil && g.followCrash(text) {
		return
	}
	if g.open != nil && (indent > g.indent || text == "") && !(strings.HasPrefix(text, "--- ") && resultLine.MatchString(text)) {
		g.grow(text)
		return
	}
	g.open = nil
	switch {
	case strings.HasPrefix(text, "--- "), strings.HasPrefix(text, "=== "):
		g.frame(text, indent)
	case strings.HasPrefix(line, "panic: "), strings.HasPrefix(line, "fatal error: "):
		g.crash = &crash{message: clip(text, maxMessage)}
	case (g.current != "" || g.nested != nil) && strings.Contains(text[:min(len(text), 400)], ".go:"):
		if head := entryHead.FindStringSubmatch(text[:min(len(text), 400)]); head != nil {
			g.entry(strings.Clone(head[1]), text[len(head[0]):], indent)
		}
	}
}

// attend is for go test -json, which names the test beside each line.
func (g *goTests) attend(test string) {
	if test != g.current {
		g.current, g.nested, g.open = clip(test, maxName), nil, nil
	}
}

func (g *goTests) frame(text string, indent int) {
	if words := strings.Fields(text); len(words) == 3 && slices.Contains([]string{"RUN", "CONT", "NAME"}, words[1]) {
		g.attend(words[2])
		return
	}
	match := resultLine.FindStringSubmatch(text)
	if match == nil {
		return
	}
	verdict, pkg, name := match[1]+match[4], match[5], match[3]+match[6]
	entries := g.take(name)
	g.current = ""
	g.nested = slices.DeleteFunc(g.nested, func(t *failedTest) bool { return t.indent >= indent })
	if verdict == "FAIL" {
		t := g.fail(name)
		t.pkg, t.indent, t.entries = clip(pkg, maxName), indent, entries
		g.nested = append(g.nested, t)
	}
}

func (g *goTests) fail(name string) *failedTest {
	t := &failedTest{name: clip(name, maxName)}
	if len(g.failed) < MaxFailures {
		g.failed = append(g.failed, t)
	} else {
		g.omitted++
	}
	return t
}

// take returns a test's undecided entries, and forgets them.
func (g *goTests) take(test string) (entries []*logged) {
	g.undecided = slices.DeleteFunc(g.undecided, func(e *logged) bool {
		if e.test == test {
			entries = append(entries, e)
			g.forget(e)
		}
		return e.test == test
	})
	return entries
}

func (g *goTests) forget(e *logged) {
	delete(g.seen, e.place)
	g.size -= len(e.test) + len(e.location) + len(e.message)
}

func (g *goTests) entry(location, message string, indent int) {
	e := &logged{place{g.current, location}, clip(message, maxMessage)}
	g.open, g.indent = &logged{message: e.message}, indent // Unless it is kept, its lines go nowhere.
	if len(g.nested) > 0 {
		// A bug report may have lost the indentation, and then the last test is meant.
		owner := g.nested[len(g.nested)-1]
		for _, t := range g.nested {
			if t.indent < indent {
				owner = t
			}
		}
		if !slices.ContainsFunc(owner.entries, func(other *logged) bool { return other.location == location }) && len(owner.entries) < 4*maxEntries {
			owner.entries, g.open = append(owner.entries, e), e
		}
		return
	}
	if g.seen[e.place] {
		return
	}
	if g.seen == nil {
		g.seen = map[place]bool{}
	}
	for g.size > maxUndecided {
		g.forget(g.undecided[0])
		g.undecided = g.undecided[1:]
	}
	g.seen[e.place] = true
	g.size += len(e.test) + len(e.location) + len(e.message)
	g.undecided, g.open = append(g.undecided, e), e
}

func (g *goTests) grow(text string) {
	longer := extend(g.open.message, text)
	if g.seen[g.open.place] {
		g.size += len(longer) - len(g.open.message)
	}
	g.open.message = longer
}

// crashHead is how many lines a panic's message may take before its stack.
const crashHead = 50

// followCrash reports whether a line is part of the panic.
func (g *goTests) followCrash(text string) bool {
	c := g.crash
	c.lines++
	timedOut := strings.HasPrefix(c.message, "panic: test timed out")
	switch {
	case c.test == nil && (c.lines > crashHead || strings.HasPrefix(text, "--- ") || strings.HasPrefix(text, "=== ")), c.test != nil && text == "":
		g.crash = nil
		return false
	case c.test != nil:
		if location := locationIn(text); location != "" && len(c.test.entries) < maxEntries {
			c.test.entries = append(c.test.entries, &logged{place{location: strings.Clone(location)}, c.message})
		}
	case timedOut && runningNow.MatchString(text):
		g.fail(runningNow.FindStringSubmatch(text)[1]).entries = []*logged{{message: c.message}}
	case !strings.HasPrefix(text, "goroutine "):
	case timedOut:
		g.crash = nil
	case strings.Contains(c.message, "[recovered") && len(g.failed) > 0:
		// A test that panics is reported as failed just before, and so are its parents.
		c.test = g.failed[len(g.failed)-1]
		for _, t := range slices.Backward(g.failed) {
			if strings.HasPrefix(t.name, c.test.name+"/") {
				c.test = t
			}
		}
	default:
		c.test = g.fail(g.current)
	}
	return true
}

func (g *goTests) finish() (failures []Failure) {
	for _, t := range g.failed {
		f := Failure{Package: t.pkg, Test: t.name}
		f.Parent = slices.ContainsFunc(g.failed, func(other *failedTest) bool { return strings.HasPrefix(other.name, t.name+"/") })
		// A test mostly fails at its end.
		for _, e := range t.entries[max(0, len(t.entries)-maxEntries):] {
			f.Entries = append(f.Entries, Entry{e.location, e.message})
		}
		failures = append(failures, f)
	}
	return failures
}
