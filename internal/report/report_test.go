package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"html"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/stress"
)

const nasty = "</pre><img src=/x onerror=alert(1)>]]> `a` | [b](//c) @d \"&amp;\" 50%0A\n::error::e\r  ::warning::f ##[error]g \x1b[2J\x00"

// hostile has users' text in every place that takes it.
func hostile(t *testing.T) *stress.Report {
	r := &stress.Report{
		Dir: t.TempDir(), Version: 1, Runs: 4, FailedRuns: 2, History: ".F.F", ModuleDir: "sub", Campaign: stress.Campaign{Packages: []string{nasty}},
		Gaps: []string{nasty}, Notes: []string{nasty}, Trouble: []stress.Trouble{{Package: nasty, Reason: nasty, Message: nasty}},
		Tests: []stress.Test{
			{Package: nasty, Name: nasty, Runs: 3, Failures: 2, History: "-F.F", Kinds: map[stress.Kind]int{stress.KindPanic: 2}},
			{Package: nasty, Name: strings.Repeat("long", 200), Runs: 4},
		},
		Hunt: &stress.Hunt{
			Faults: []string{"conflict", nasty}, Sites: []stress.Site{{Site: nasty, Verdict: stress.SiteRacy, Reason: nasty, Rivals: []string{nasty}}},
			Delays:      []stress.DelayTrial{{Fault: nasty, When: nasty, Reason: nasty}},
			Coverage:    []stress.Coverage{{Package: nasty, Test: nasty, Reached: []string{nasty}, Missed: []string{nasty}, Reason: nasty}, {Test: nasty}},
			Unconfirmed: []stress.Unconfirmed{{Test: nasty, Location: nasty, Message: nasty, When: nasty, Reason: nasty, Log: nasty}},
		},
		Findings: []stress.Finding{{ID: "c1", Package: nasty, Site: "a.go:1", Test: nasty, Summary: nasty, Rivals: []string{nasty}, Message: nasty,
			Timeline: []stress.Step{{Site: nasty, Action: "get"}, {Rival: true, Site: nasty, Millis: 1}, {Refused: true, Site: nasty, Millis: 2}}},
			{ID: "t1", Package: nasty, Site: "a.go:2", Test: nasty, Summary: nasty, Timing: &stress.Timing{Cause: nasty, OperatorBug: nasty, Cure: nasty}, Timeline: []stress.Step{{Delayed: true, Action: nasty}}},
			{ID: "o1", Fault: "test-order", Package: nasty, Site: "a.go:3", Test: nasty, Order: &stress.TestOrder{Polluter: nasty}, Fix: nasty,
				Diagnosis: &stress.Diagnosis{Cause: nasty, Blame: nasty, At: nasty, Why: nasty},
				Timeline:  []stress.Step{{Site: nasty, Action: nasty, Result: nasty, Passing: nasty}, {Refused: true}}}},
		Groups: []stress.Group{
			{ID: "g1", Package: nasty, Location: "a,b:c.go:3", Message: nasty, Cause: nasty, Unrecovered: []string{nasty}, Tests: []string{nasty}, Failures: 2, Runs: 4, Rerun: nasty,
				Examples: []stress.Example{{Run: 2, Log: "log"}}},
			{ID: "g2", Package: nasty, Kind: stress.KindAfterSuite, Follows: "g1", Failures: 1, Runs: 4, Examples: []stress.Example{{Log: "../outside"}}},
		},
	}
	g := NewWithT(t)
	g.Expect(os.WriteFile(filepath.Join(r.Dir, "log"), []byte("in the log "+nasty), 0o600)).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(r.Dir, "../outside"), []byte("a secret"), 0o600)).To(Succeed())
	return r
}

func render(t *testing.T, format func(io.Writer, *stress.Report) error) string {
	var out bytes.Buffer
	NewWithT(t).Expect(format(&out, hostile(t))).To(Succeed())
	return out.String()
}

func TestTerminalHasNoCommandsOrEscapes(t *testing.T) {
	var out bytes.Buffer
	r := hostile(t)
	Terminal{W: &out}.Report(r)
	r.Hunt = nil
	Terminal{W: &out}.Report(r)
	_, _ = NewPlainWriter(&out).Write([]byte(nasty + "\n"))
	NewWithT(t).Expect(out.String()).To(And(ContainSubstring("onerror"), Not(MatchRegexp("(?m)^\\s*::|##\\[|[\x1b\r\x00]"))))
}

func TestALargeHuntSaysEachThingOnce(t *testing.T) {
	r := &stress.Report{Hunt: &stress.Hunt{Sites: []stress.Site{{Site: "a.go:1", Verdict: stress.SiteRacy}}}, Findings: []stress.Finding{{Site: "a.go:1"}}}
	for _, when := range strings.Split("aaabcdefgh", "") {
		r.Hunt.Delays = append(r.Hunt.Delays, stress.DelayTrial{Fault: "watch-lag", When: when})
	}
	for range terminalGroups + 2 {
		r.Groups = append(r.Groups, stress.Group{Examples: []stress.Example{{}}})
	}
	var out bytes.Buffer
	Terminal{W: &out}.Report(r)
	NewWithT(t).Expect(regexp.MustCompile(`a\.go:1|in which \w|\d+ more`).FindAllString(out.String(), -1)).To(
		HaveExactElements("2 more", "in which a", "in which b", "in which c", "7 more", "a.go:1"))
}

func TestForcedConflictsAloneAreNotHeadedAsARace(t *testing.T) {
	for want, findings := range map[string][]stress.Finding{
		"unguarded": {{Forced: true}, {Forced: true}},
		"race":      {{Forced: true}, {}},
	} {
		g, r := NewWithT(t), &stress.Report{Dir: t.TempDir(), Hunt: &stress.Hunt{}, Findings: findings}
		var out bytes.Buffer
		Terminal{W: &out}.Report(r)
		g.Expect(errors.Join(Markdown(&out, r), HTML(&out, r))).To(Succeed())
		g.Expect(out.String()).To(And(ContainSubstring("\n"+strings.ToUpper(want)+"  2 findings\n"),
			ContainSubstring("## flakekit: "+want+"\n"), ContainSubstring(">"+want+"</span>: 2 findings")))
	}
}

func TestAnnotationsAreOneCommandEach(t *testing.T) {
	var out bytes.Buffer
	Annotations(&out, hostile(t))
	NewWithT(t).Expect(strings.Split(out.String(), "\n")).To(HaveExactElements(HavePrefix("::error file=sub/a.go,line=1,title=RACE::"),
		And(HavePrefix("::error file=sub/a.go,line=2,title=TIMING::"), ContainSubstring("with no delay")),
		HavePrefix("::error file=sub/a.go,line=3,title=ORDER::"),
		And(HavePrefix("::error file=sub/a%2Cb%3Ac.go,line=3,title=flaky%3A 2/4 = 50.0%25 "), ContainSubstring("50%250A%0A"), Not(ContainSubstring("\r"))),
		HavePrefix("::warning title=flakekit::"), ""))
}

func TestJUnitParsesAndCountsEverything(t *testing.T) {
	g := NewWithT(t)
	var root junitRoot
	g.Expect(xml.Unmarshal([]byte(render(t, JUnit)), &root)).To(Succeed())
	g.Expect(root.junitCounts).To(Equal(junitCounts{Tests: 8, Failures: 5, Errors: 1}))
	g.Expect(root.Suites[0].Cases[4].Name).To(Equal(strings.NewReplacer("\x1b", "\uFFFD", "\x00", "\uFFFD").Replace(nasty)))
}

func TestMarkdownHasOnlyItsOwnMarkup(t *testing.T) {
	g, text := NewWithT(t), render(t, Markdown)
	g.Expect(regexp.MustCompile(`<[^>]*>`).FindAllString(text, -1)).To(HaveEach(MatchRegexp(`^</?(code|pre|details|summary)>$`)))
	g.Expect(text).NotTo(MatchRegexp("[`@[]"))
	g.Expect(regexp.MustCompile(`(?m)^\|.*`).FindAllString(text, -1)).To(And(HaveLen(3), HaveEach(MatchRegexp(`^(\|[^|]+){4}\|$`))))
	g.Expect(html.UnescapeString(text)).To(ContainSubstring("`a` | [b](//c) @d"))
}

func TestHTMLReadsOnlyItsOwnFolder(t *testing.T) {
	NewWithT(t).Expect(render(t, HTML)).To(And(ContainSubstring("in the log"), Not(ContainSubstring("a secret")), Not(ContainSubstring("<img"))))
}

func TestExcerptsLeaveOutTheDumpOfAnError(t *testing.T) {
	for message, want := range map[string]int{
		"Unexpected error:\n    <*errors.StatusError | 0x1>: \n    not found\n    {\n        ErrStatus: {": 4,
		"want\n{\ngot\n{\n}": 5,
	} {
		if got := firstLines(message, terminalMessage); len(got) != want {
			t.Errorf("%q", got)
		}
	}
}

func TestTheNextCommandFitsTheResult(t *testing.T) {
	finding := func(cause stress.Cause) []stress.Finding {
		return []stress.Finding{{ID: "t1", Diagnosis: &stress.Diagnosis{Cause: cause}}}
	}
	flaky := []stress.Group{{Tests: []string{"TestA"}, Failures: 1, Runs: 2}}
	for want, r := range map[string]stress.Report{
		"flakekit fix 'a b'":              {Hunt: &stress.Hunt{}, Findings: finding(stress.CauseStaleRead)},
		"flakekit replay 'a b' t1":        {Hunt: &stress.Hunt{}, Findings: finding(stress.CauseLeftover)},
		"flakekit chase --tags e2e 'a b'": {Campaign: stress.Campaign{Tags: "e2e"}, Groups: flaky},
		"":                                {Hunt: &stress.Hunt{}},
	} {
		r.Dir = "a b"
		if got, _ := nextStep(&r); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
