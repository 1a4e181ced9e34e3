package gotest

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// ginkgo1 follows Ginkgo v1's verbose console output, which is all that a suite
// with custom reporters gives. A spec's own output is mixed into it, so a verdict
// counts only if it names the running spec, and the closing tally has to agree.
type ginkgo1 struct {
	module *Module
	specs

	inSuite  bool
	recent   []string // the last lines, where a spec's heading may be
	fresh    bool     // whether recent began at a delimiter, or no spec has run yet
	spec     *Test    // the spec that is under way
	specLine string   // its location as printed
	bullet   bool     // whether the mark of a pass has been seen since it began
	block    *block

	suiteStart int // where this suite's cases begin
}

// block is a failure, or a Skip, between its headline and the next delimiter.
type block struct {
	verdict string
	lines   text
}

const (
	delimiter    = "------------------------------"
	headingLines = 12
)

var (
	colour      = regexp.MustCompile("\x1b\\[[0-9;]*m")
	suiteBegins = regexp.MustCompile(`^Will run \d+ of \d+ specs$`)
	headline    = regexp.MustCompile(`^(• Failure|•! Panic|•\.\.\. Timeout|S \[SKIPPING\]|Failure|Panic|Timeout)(?: in \w+ \w+ \(\w+\))? \[\d+\.\d+ seconds\]$`)
	bareLine    = regexp.MustCompile(`^ *(\S.*\.go:\d+)$`)
	tally       = regexp.MustCompile(`^(?:SUCCESS|FAIL)! -- (\d+) Passed \| (\d+) Failed \|( \d+ Flaked \|)? \d+ Pending \| \d+ Skipped$`)
)

func (g *ginkgo1) line(raw []byte) {
	if bytes.IndexByte(raw, 0x1b) >= 0 {
		raw = colour.ReplaceAll(raw, nil)
	}
	line := string(raw[:min(len(raw), 2048)])
	switch {
	case !g.inSuite:
		if strings.HasPrefix(line, "Will run ") && suiteBegins.MatchString(line) {
			*g = ginkgo1{module: g.module, specs: g.specs, inSuite: true, fresh: true, suiteStart: len(g.cases)}
		}
	case line == delimiter:
		g.closeBlock()
		g.recent, g.fresh = g.recent[:0], true
	case strings.HasSuffix(line, " seconds]") && headline.MatchString(line):
		g.block = &block{headline.FindStringSubmatch(line)[1], text{limit: 64 << 10}}
	case strings.HasSuffix(line, " Skipped") && tally.MatchString(line) && g.afterTotals():
		g.closeSuite(tally.FindStringSubmatch(line))
	default:
		if g.block != nil {
			g.block.lines.add(raw)
		}
		g.bullet = g.bullet || strings.HasPrefix(line, "•")
		g.remember(line)
	}
}

func (g *ginkgo1) afterTotals() bool {
	return len(g.recent) > 0 && strings.HasPrefix(g.recent[len(g.recent)-1], "Ran ")
}

func (g *ginkgo1) remember(line string) {
	if g.fresh && g.block == nil && strings.Contains(line, ".go:") && g.heading(line) {
		g.recent, g.fresh = g.recent[:0], false
		return
	}
	if len(g.recent) == headingLines {
		g.recent = append(g.recent[:0], g.recent[1:]...)
		g.fresh = g.first()
	}
	g.recent = append(g.recent, line)
}

// first reports whether no spec has begun. The first heading may follow the
// output of BeforeSuite, with no delimiter between.
func (g *ginkgo1) first() bool { return g.spec == nil && len(g.cases) == g.suiteStart }

// heading starts a spec if location ends one of these:
//
//	container container␣        top-level spec
//	  spec                      /file.go:1
//	  /file.go:1
func (g *ginkgo1) heading(location string) bool {
	match := bareLine.FindStringSubmatch(location)
	lines := g.recent
	// A blank line after the delimiter begins the summary.
	if match == nil || len(lines) == 0 || slices.Contains(lines, "P [PENDING]") || lines[0] == "" && !g.first() {
		return false
	}
	start := len(lines) - 1
	switch location {
	case "  " + match[1]:
		for start >= 0 && strings.HasPrefix(lines[start], "  ") {
			start--
		}
		if start < 0 || start == len(lines)-1 || !strings.HasSuffix(lines[start], " ") {
			return false
		}
	case match[1]:
		if _, ours := g.module.Rel(location); g.first() && (!ours || len(g.failures) > 0) {
			return false
		}
	default:
		return false
	}
	if !g.first() {
		start = 0
	}
	g.closeSpec()
	name := strings.Join(strings.Fields(strings.Join(lines[start:], " ")), " ")
	g.spec, g.specLine, g.bullet = &Test{Name: name, Declared: g.module.rel(match[1])}, match[1], false
	return true
}

// closeSpec counts the running spec as passed: any other end has a block.
func (g *ginkgo1) closeSpec() {
	if g.spec != nil {
		g.record(*g.spec, nil)
	}
}

func (g *ginkgo1) record(test Test, f *Failure) {
	g.spec = nil
	g.cases = append(g.cases, Case{test, f != nil})
	if f != nil {
		g.failures = append(g.failures, *f)
	}
}

func (g *ginkgo1) closeBlock() {
	b := g.block
	if g.block = nil; b == nil {
		return
	}
	context, body, _ := strings.Cut(b.lines.String(), "\n\n")
	switch {
	case !strings.ContainsAny(b.verdict, "•["):
		f := g.failure(b.verdict, body)
		if strings.HasPrefix(context, "[BeforeSuite]") {
			f.Kind = BeforeSuite
		} else if strings.HasPrefix(context, "[AfterSuite]") {
			f.Kind = AfterSuite
		} else {
			return
		}
		g.closeSpec()
		g.failures = append(g.failures, f)
	case g.spec == nil || !strings.HasSuffix(context, g.specLine):
	case strings.HasPrefix(b.verdict, "S"):
		g.spec = nil
	default:
		f := g.failure(b.verdict, body)
		f.Test = *g.spec
		g.record(f.Test, &f)
	}
}

// failure reads a message followed by its location and perhaps a stack.
func (g *ginkgo1) failure(verdict, body string) Failure {
	body, stack, _ := strings.Cut(body, "Full Stack Trace\n")
	indent := body[:len(body)-len(strings.TrimLeft(body, " "))]
	message := strings.ReplaceAll(strings.TrimSpace(body), "\n"+indent, "\n")
	f := Failure{Kind: Failed}
	cut := strings.LastIndexByte(message, '\n')
	if match := bareLine.FindStringSubmatch(message[cut+1:]); match != nil {
		f.Location, message = g.module.rel(match[1]), message[:cut+1]
	}
	switch {
	case strings.HasSuffix(verdict, "Panic"):
		f.Kind, f.Location = Panic, cmp.Or(g.module.firstFrame(stack), f.Location)
		message = "panic: " + strings.TrimPrefix(message, "Test Panicked\n")
	case strings.HasSuffix(verdict, "Timeout"):
		f.Kind = Timeout
	}
	f.Message = clip(message)
	return f
}

func (g *ginkgo1) closeSuite(tally []string) {
	g.closeSpec()
	g.inSuite = false
	// With -ginkgo.flakeAttempts each attempt is printed, and the last one counts.
	passed, failed := 0, 0
	cases := g.cases[g.suiteStart:]
	for i, c := range cases {
		switch {
		case tally[3] != "" && c.Failed && i+1 < len(cases) && cases[i+1].Test == c.Test:
			if !cases[i+1].Failed {
				g.markRetried(c.Test)
			}
		case c.Failed:
			failed++
		default:
			passed++
		}
	}
	// After a failed BeforeSuite, Ginkgo counts every spec as failed. None ran.
	neverRan := len(cases) == 0 && (&Result{Failures: g.failures}).has(BeforeSuite)
	if strconv.Itoa(passed) != tally[1] || strconv.Itoa(failed) != tally[2] && !neverRan {
		g.cases = g.cases[:g.suiteStart]
		g.failures = withoutTests(g.failures)
		g.doubt = fmt.Sprintf("Ginkgo v1's output names %d passed and %d failed specs, but its tally is %s and %s, so that run's specs are not counted one by one",
			passed, failed, tally[1], tally[2])
	}
}

func (g *ginkgo1) markRetried(test Test) {
	for i := range g.failures {
		if g.failures[i].Test == test {
			g.failures[i].Kind = Retried
		}
	}
}

func withoutTests(failures []Failure) []Failure {
	var kept []Failure
	for _, f := range failures {
		if f.Test == (Test{}) {
			kept = append(kept, f)
		}
	}
	return kept
}

// result ends the reading, perhaps in the middle of a suite.
func (g *ginkgo1) result() specs {
	if g.spec != nil && g.bullet {
		g.closeSpec()
	} else if g.spec != nil {
		g.running = []Test{*g.spec}
	}
	return g.specs
}
