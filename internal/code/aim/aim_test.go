package aim

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/cilog"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

const samples = "../../cilog/testdata"

// shop returns a copy of the suites that the sample logs are from, after those edits of their text.
func shop(t testing.TB, edits ...string) *Checkout {
	g, dir := NewWithT(t), filepath.Join(t.TempDir(), "my shop")
	g.Expect(os.CopyFS(dir, os.DirFS(samples+"/shop"))).To(Succeed())
	files, _ := filepath.Glob(filepath.Join(dir, "*", "*_test.go"))
	for _, file := range files {
		data, err := os.ReadFile(file)
		g.Expect(os.WriteFile(file, []byte(strings.NewReplacer(edits...).Replace(string(data))), 0o600), err).To(Succeed())
	}
	c, err := NewCheckout(&gotest.Module{Path: "example.com/shop", Dir: dir}, nil)
	g.Expect(err).NotTo(HaveOccurred())
	return c
}

func sample(t testing.TB, name string) string {
	data, err := os.ReadFile(filepath.Join(samples, name))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(data)
}

func (c *Checkout) inText(text string) ([]*Target, error) {
	log, err := cilog.Read(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	targets, _, err := c.InLog(log)
	return targets, err
}

func linesOf(targets []*Target, err error) (lines []string) {
	for _, t := range targets {
		lines = append(lines, t.Dir+" "+t.Line+strings.Repeat(" with a note", len(t.Notes)))
	}
	if err != nil {
		lines = append(lines, err.Error())
	}
	return lines
}

func TestEverySampleLog(t *testing.T) {
	c := shop(t)
	specs := func(dir string) []string {
		file := dir + " " + dir + "/" + dir + "_test.go:"
		return []string{file + "25", file + "31", file + "38"}
	}
	for prefix, want := range map[string][]string{
		"go":     {"plain plain/plain_test.go:27", "plain plain/plain_test.go:39", "plain plain/plain_test.go:44", "plain check/check.go:8"},
		"panic":  {"plain plain/plain_test.go:58"},
		"first":  specs("first"),
		"second": specs("second"),
	} {
		names, _ := filepath.Glob(filepath.Join(samples, prefix+"*.*"))
		g := NewWithT(t)
		g.Expect(names).NotTo(BeEmpty())
		for _, name := range names {
			g.Expect(linesOf(c.inText(sample(t, filepath.Base(name))))).To(ConsistOf(want), name)
		}
	}
}

func TestMovedLines(t *testing.T) {
	g := NewWithT(t)
	for _, lines := range []int{1, 2, 3, 4, 7, 20, 100} {
		c := shop(t, "\nimport (", strings.Repeat("\n", lines+1)+"import (")
		for _, name := range []string{"second.log", "first.log", "second.json", "first.xml"} {
			g.Expect(c.inText(sample(t, name))).To(And(HaveLen(3), HaveEach(And(
				HaveField("Line", ""), HaveField("Notes", ConsistOf(ContainSubstring("have moved")))))), "%s, by %d", name, lines)
		}
		// go test doesn't say where a test is declared, but these lines can't have given those messages.
		targets, err := c.inText(sample(t, "go.log"))
		g.Expect(targets, err).To(ContainElements(
			And(HaveField("Test", "TestGomega"), HaveField("Line", ""), HaveField("Message", HavePrefix("Timed out"))),
			And(HaveField("Test", "TestCart/takes_an_item_(twice)"), HaveField("Line", ""), HaveField("Message", ContainSubstring("has been modified"))),
		), "by %d", lines)
	}
}

func TestWhatIsNotHere(t *testing.T) {
	c := shop(t)
	for text, want := range map[string]string{
		"ok  \texample.com/shop/plain\t0.1s":                        "holds no test failure",
		sample(t, "broken.log"):                                     "build error",
		"FAIL\tother.example/cart\t1s":                              "cart failed in its TestMain",
		"--- FAIL: TestGone (0s)\n    plain_test.go:27: no":         "isn't here",
		"--- FAIL: TestCart (0s)\nFAIL\tother.example/cart\t1s":     "isn't here",
		"[FAIL] Nothing [It] like it\n/ci/other/other_test.go:25":   "isn't here",
		"[FAIL] An order [It] panics":                               "name the package",
		"--- FAIL: TestShop (1s)\nFAIL\texample.com/shop/first\t1s": "not which of its specs",
	} {
		_, err := c.inText(text)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)), text)
	}
}

func TestFailuresOutsideTheTests(t *testing.T) {
	c := shop(t)
	const leak = `<testsuite name="example.com/shop/plain"><testcase name="TestMain"><failure>found unexpected goroutines</failure></testcase>`
	for text, want := range map[string]string{
		"FAIL\texample.com/shop/plain\t1s":                         "the code around the tests of ./plain",
		leak + "</testsuite>":                                      "the code around the tests of ./plain",
		"[FAIL] [BeforeSuite] \n/ci/shop/second/second_test.go:13": "second/second_test.go:13",
	} {
		NewWithT(t).Expect(c.inText(text)).To(HaveExactElements(And(HaveField("Outside", true), HaveField("String()", want))), text)
	}
}

func TestOneFailureLeavesTheOthers(t *testing.T) {
	c := shop(t)
	for text, want := range map[string]string{
		sample(t, "broken.log") + sample(t, "go.log"):                                            "undefined: missing",
		"# example.com/shop/check\ncheck/check.go:9:2: unreachable code\n" + sample(t, "go.log"): "unreachable code",
		"--- FAIL: TestGone (0s)\n" + sample(t, "go.log"):                                        "isn't here",
	} {
		g := NewWithT(t)
		log, err := cilog.Read(strings.NewReader(text))
		g.Expect(err).NotTo(HaveOccurred())
		targets, notes, err := c.InLog(log)
		g.Expect(targets, err).To(HaveLen(4), text)
		g.Expect(notes).To(ConsistOf(ContainSubstring(want)))
	}
}

func TestEveryFormatTellsOfOneFailure(t *testing.T) {
	g := NewWithT(t)
	inFolder := func(c *Checkout, pattern string) ([]*Target, error) {
		dir := t.TempDir()
		names, _ := filepath.Glob(filepath.Join(samples, pattern))
		for _, name := range names {
			relative, _ := filepath.Rel(samples, name)
			g.Expect(os.WriteFile(filepath.Join(dir, filepath.Base(name)), []byte(sample(t, relative)), 0o600)).To(Succeed())
		}
		log, err := cilog.Open(dir)
		g.Expect(err).NotTo(HaveOccurred())
		targets, _, err := c.InLog(log)
		return targets, err
	}
	c := shop(t)
	g.Expect(inFolder(c, "go*")).To(HaveLen(4))
	g.Expect(inFolder(c, "first*")).To(HaveLen(3))
	g.Expect(inFolder(c, "second.*")).To(HaveLen(3))
	g.Expect(inFolder(c, "retried/again2*")).To(ConsistOf(
		And(HaveField("Line", "again2/again2_test.go:20"), HaveField("Message", HavePrefix("Expected"))),
		And(HaveField("Line", "again2/again2_test.go:26"), HaveField("Message", "panic: no letter"))))
	g.Expect(inFolder(shop(t, "\nimport (", "\n\nimport ("), "second.*")).To(And(HaveLen(3), HaveEach(HaveField("Line", ""))))
}

func TestMovedSpecsWithOddNames(t *testing.T) {
	for code, name := range map[string]string{
		`It("is \"paid\""`:             `is "paid"`,
		`It("is paid\x21"`:             "is paid!",
		`It("paid is paid"`:            "paid is paid",
		`It(fmt.Sprint("is ", "paid")`: "is paid",
		`It(name`:                      "is paid",
		`ownIt("is paid"`:              "is paid",
	} {
		log := "• [FAILED] [0.1 seconds]\nA refund [It] " + name + "\n/ci/again2/again2_test.go:18\n\n  [FAILED] no\n  In [It] at: /ci/again2/again2_test.go:20\n"
		// With a second assertion, the old line still has one after a move.
		edits := []string{`It("is paid"`, code, "payments++", "Expect(1).To(Equal(1))"}
		g := NewWithT(t)
		g.Expect(linesOf(shop(t, edits...).inText(log))).To(ConsistOf("again2 again2/again2_test.go:20"), code)
		g.Expect(linesOf(shop(t, append(edits, "\nimport (", "\n\nimport (")...).inText(log))).To(ConsistOf("again2  with a note"), code)
	}
}

func flagsOf(t *Target, ginkgo int) (flags []string) {
	for _, scope := range t.Scopes(&gotest.Package{Ginkgo: ginkgo}) {
		flags = append(flags, strings.Join(scope.Flags, " "))
	}
	return flags
}

func TestScopes(t *testing.T) {
	g, c := NewWithT(t), shop(t)
	targets, err := c.inText("--- FAIL: TestCart/takes_an_item_(twice)\n[FAIL] An order it is paid [twice] [It] ships [slow]\n/ci/second/second_test.go:25")
	g.Expect(targets, err).To(HaveLen(2))
	spec, subtest := targets[0], targets[1]
	g.Expect(flagsOf(subtest, 0)).To(HaveExactElements(`-test.run=^TestCart$/^takes_an_item_\(twice\)$`, "-test.run=^(TestCart)$", ContainSubstring("TestPasses|TestCart|"), ""))
	g.Expect(flagsOf(spec, 2)).To(HaveExactElements(HavePrefix("-test.run=^(TestShop)$ -ginkgo.focus=An"), HaveSuffix(`-ginkgo.focus-file=/second_test\.go$`), ""))
	g.Expect(flagsOf(spec, 1)[1]).To(ContainSubstring("regexScansFilePath"))
	g.Expect(spec.Names("An order it is paid [twice] ships")).To(BeTrue())
	g.Expect(spec.Names("An order it is paid [twice] ships late") || spec.Names("Not An order it is paid ships")).To(BeFalse())
}

func TestAtLine(t *testing.T) {
	g, c := NewWithT(t), shop(t)
	const line = "second/second_test.go:25"
	for _, typed := range []string{line, " ./" + line + ":7:", "second_test.go:25", "/ci/shop/" + line, `second\second_test.go:25`, filepath.Join(c.code.Dir, line)} {
		g.Expect(c.AtLine(typed, c.code.Dir)).To(HaveField("Line", line), typed)
	}
	for typed, want := range map[string]string{
		"second_test.go": "FILE:LINE", "a.go:0": "FILE:LINE", "../x/y.go:1": "no such file", "second_test.go:18": "no statement",
		"second_test.go:999": "no statement", "check/check.go:8": "name the one package",
	} {
		_, err := c.AtLine(typed, c.code.Dir)
		g.Expect(err).To(MatchError(ContainSubstring(want)), typed)
	}
	for typed, want := range map[string][2]string{
		"second_test.go:23": {"An order when it is paid [twice] ships", "An order panics"},
		"second_test.go:31": {"An order with no stock waits", "An order passes"},
		"plain_test.go:27":  {"TestCart/takes_an_item_(twice)", "TestCart/is_empty"},
		"plain_test.go:20":  {"TestCart/is_empty", "TestCartwheel"},
	} {
		target, err := c.AtLine(typed, c.code.Dir)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect([2]bool{target.Names(want[0]), target.Names(want[1])}).To(Equal([2]bool{true, false}), typed)
	}
	target, _ := c.AtLine("second_test.go:23", c.code.Dir)
	g.Expect(target.Fails(gotest.Failure{Location: line}, nil)).To(BeTrue(), "the same statement")
	g.Expect(target.Fails(gotest.Failure{Location: "check/check.go:8"}, []string{"check/check.go:8", line})).To(BeTrue(), "in a helper")
	g.Expect(target.Fails(gotest.Failure{Location: "second/second_test.go:22"}, nil)).To(BeFalse())
}

func TestSameKind(t *testing.T) {
	const conflict = `Operation cannot be fulfilled on pods "a-x7k2p": the object has been modified; please apply your changes`
	for messages, want := range map[[2]string]bool{
		{"", "anything"}:                                    true,
		{"panic:", "panic: no letter"}:                      true,
		{"panic:", "no letter"}:                             false,
		{conflict, "Expected success, but got " + conflict}: true,
		{conflict, `pods "a" not found`}:                    false,
		{conflict, "Timed out after 1.0s.\n" + conflict}:    false,
		{"Timed out after 5.001s.\nExpected\n<int>: 1", "Timed out after 5.2s.\nExpected\n<int>: 3"}:  true,
		{"Timed out after 5.001s.\nExpected\n<int>: 1", "Expected\n<int>: 1\nto equal\n<int>: 2"}:     false,
		{"Expected\n<string>: open\nto equal\n<string>: paid", "Expected\n<string>: x\nto equal\n<s"}: true,
		{"want phase Ready, got Pending", "want phase Ready, got Failed"}:                             true,
		{"no space left on device", "want phase Ready, got Failed"}:                                   false,
		{"panic: runtime error: index out of range", "index out of range"}:                            false,
	} {
		NewWithT(t).Expect((&Target{Message: messages[0]}).SameKind(messages[1])).To(Equal(want), "%q", messages)
	}
}

// Whatever a log says, a target stays inside the module, and its flags only choose tests.
func FuzzInLog(f *testing.F) {
	c := shop(f)
	for _, name := range []string{"go.log", "panic.log", "second.log", "first.log"} {
		f.Add(sample(f, name))
	}
	f.Add("--- FAIL: TestCart/-exec=x|\x00(\n    ../../etc/a_test.go:1: no\nFAIL\t../..\t1s")
	f.Add("[FAIL] $(id) [It] \\ [a\n/ci/second/../../second/second_test.go:25")
	chooses := regexp.MustCompile(`^-(?:test\.run|ginkgo\.focus|ginkgo\.focus-file)=(\PC*)$`)
	f.Fuzz(func(t *testing.T, text string) {
		g := NewWithT(t)
		targets, _ := c.inText(text)
		for _, target := range targets {
			g.Expect(target.Dir).To(BeElementOf("plain", "first", "second", "broken", "again", "again1", "again2"))
			g.Expect(target.Line == "" || c.has(fileOf(target.Line))).To(BeTrue())
			for _, scope := range target.Scopes(&gotest.Package{Ginkgo: 2}) {
				for _, flag := range scope.Flags {
					g.Expect(flag).To(MatchRegexp(chooses.String()))
					g.Expect(regexp.Compile(chooses.FindStringSubmatch(flag)[1])).NotTo(BeNil())
				}
			}
		}
	})
}
