package stress_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onsi/gomega"

	"github.com/flakekit/flakekit/stress"
)

// generator writes a package of tests that end in every way, among odd output.
type generator struct {
	*rand.Rand
	strings.Builder
}

var oddOutput = []string{
	`fmt.Print("no newline")`,
	`fmt.Println("--- FAIL: TestMadeUp (0.00s)\n=== RUN   TestMadeUp\nFAIL\nPASS")`,
	`fmt.Println("panic: made up\n\ngoroutine 1 [running]:")`,
	`fmt.Println(strings.Repeat("long", 40000))`,
	`fmt.Fprint(os.Stderr, "\x00\xff\x1b[31mred\x1b[0m\r\n")`,
	`t.Log("\x1b[1mbold\x1b[0m\n--- PASS: TestMadeUp (0.00s)\n\x0e")`,
	`fmt.Println("    a_test.go:1: not an error")`,
}

// body writes statements for a test. Only a serial one may end the process, or the order would be chance.
func (g *generator) body(depth int, serial bool) {
	if g.IntN(4) == 0 {
		g.WriteString("t.Parallel()\n")
		serial = false
	}
	for range g.IntN(4) {
		if depth < 2 && g.IntN(2) == 0 {
			fmt.Fprintf(g, "t.Run(%q, func(t *testing.T) {\n", []string{"same", "a b", "a/b", "", "ü#01"}[g.IntN(5)])
			g.body(depth+1, serial)
			g.WriteString("})\n")
		} else {
			g.WriteString(oddOutput[g.IntN(len(oddOutput))] + "\n")
		}
	}
	endings := []string{`t.Error("wrong \x1b[31mcolour\x1b[0m")`, `t.Fatal("wrong\ntwice")`, `t.Skip("not today")`, `t.Error("wrong"); t.Skip()`, `t.Cleanup(func() { t.Error("wrong") })`}
	switch n := g.IntN(60); {
	case n == 0 && serial:
		g.WriteString("panic(\"wrong\")\n")
	case n < 3 && serial:
		fmt.Fprintf(g, "os.Exit(%d)\n", g.IntN(2))
	case n < 25:
		g.WriteString(endings[n%len(endings)] + "\n")
	}
}

func (g *generator) file() string {
	g.WriteString("package p\n\nimport (\"fmt\"; \"os\"; \"strings\"; \"testing\")\n\nvar _, _, _ = fmt.Print, os.Exit, strings.Repeat\n")
	for i := range 12 {
		fmt.Fprintf(g, "\nfunc Test%d(t *testing.T) {\n", i)
		g.body(0, true)
		g.WriteString("}\n")
	}
	for _, name := range []string{"a", "b"} {
		fmt.Fprintf(g, "\nfunc Example_%s() {\nfmt.Println(%q)\n// Output: right\n}\n", name, []string{"right", "wrong"}[g.IntN(2)])
	}
	return g.String()
}

// goTestResults returns whether each test failed, by go test -json. A test that the process's end
// cut off has failed, unless it was still waiting to run in parallel.
func goTestResults(t *testing.T, dir string) map[string]bool {
	cmd := exec.Command("go", "test", "-json", "-vet=off", "-count=1", "./...")
	cmd.Dir = dir
	out, _ := cmd.Output() // Tests fail.
	failed := map[string]bool{}
	for events := json.NewDecoder(bytes.NewReader(out)); events.More(); {
		var e struct{ Action, Package, Test string }
		if err := events.Decode(&e); err != nil {
			t.Fatal(err)
		}
		switch name := e.Package + " " + e.Test; {
		case e.Test == "":
		case e.Action == "run", e.Action == "cont", e.Action == "fail":
			failed[name] = true
		case e.Action == "pass":
			failed[name] = false
		case e.Action == "pause", e.Action == "skip":
			delete(failed, name)
		}
	}
	return failed
}

func TestEachTestGetsTheResultThatGoTestGivesIt(t *testing.T) {
	g, dir := gomega.NewWithT(t), t.TempDir()
	t.Setenv("FLAKEKIT_CACHE", t.TempDir())
	g.Expect(os.WriteFile(filepath.Join(dir, "go.mod"), []byte("module example.com/m\n\ngo 1.22\n"), 0o600)).To(gomega.Succeed())
	for seed := range uint64(14) {
		pkg := filepath.Join(dir, fmt.Sprint("p", seed))
		source := (&generator{Rand: rand.New(rand.NewPCG(seed, 0))}).file()
		g.Expect(os.Mkdir(pkg, 0o700)).To(gomega.Succeed())
		g.Expect(os.WriteFile(filepath.Join(pkg, "a_test.go"), []byte(source), 0o600)).To(gomega.Succeed())
	}
	want := goTestResults(t, dir)
	g.Expect(len(want)).To(gomega.BeNumerically(">", 100))

	r, err := stress.Run(t.Context(), stress.Config{Dir: dir, Campaign: stress.Campaign{Runs: 1, Packages: []string{"./..."}}})
	g.Expect(err).NotTo(gomega.HaveOccurred())
	for _, test := range r.Tests {
		name := test.Package + " " + test.Name
		if failed, ran := want[name]; !ran || failed != (test.Failures > 0) {
			t.Errorf("%s has %d failures; for go test, ran is %v and failed is %v", name, test.Failures, ran, failed)
		}
		delete(want, name)
	}
	g.Expect(want).To(gomega.BeEmpty(), "flakekit has no result for these")
	kinds := map[stress.Kind]bool{}
	for _, group := range r.Groups {
		kinds[group.Kind] = true
		if group.Kind == stress.KindFailed && (group.Location == "" || !strings.Contains(group.Message, "wrong") || strings.ContainsAny(group.Message, "\x1b\x0e\x0f")) {
			t.Errorf("%v failed at %q with %q", group.Tests, group.Location, group.Message)
		}
	}
	g.Expect(kinds).To(gomega.HaveLen(3), "the seeds give failures, panics and exits")
}
