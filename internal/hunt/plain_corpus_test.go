package hunt

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/fix"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/repeat"
)

// newPlainCorpus is a copy of testdata/plain, whose module has no requirement.
func newPlainCorpus(t *testing.T) corpus {
	c := corpus{NewWithT(t), repeat.Config{Dir: filepath.Join(t.TempDir(), "a module"), Log: io.Discard}}
	c.Expect(os.CopyFS(c.Dir, os.DirFS("testdata/plain"))).To(Succeed())
	c.write("go.mod", "module example.com/plain\n\ngo 1.25.0\n")
	return c
}

func TestPlainCorpus(t *testing.T) {
	t.Parallel()
	c := newPlainCorpus(t)
	built := c.lab(t)
	config := Config{Config: c.Config, Faults: faults.Names(faults.Usual()), Budget: time.Hour, repeating: time.Second}
	config.Packages = []string{"./shop", "./cluster", "./counted"}
	r, err := built.hunt(config)
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(r.Gaps).To(HaveExactElements(ContainSubstring("example.com/plain/cluster was not hunted")))

	c.Expect(r.Notes).To(ContainElement(ContainSubstring("example.com/plain/counted is left as it is")))

	changes := map[string]string{}
	for _, file := range []string{"shop/flaky_test.go", "shop/shop.go"} {
		for line, test := range c.marked(file, "change:") {
			changes[test] = line
		}
	}
	causes, findings := map[string]string{}, map[string]result.Finding{}
	for _, f := range r.Findings {
		test, _, _ := strings.Cut(f.Test, "/")
		causes[f.Site], findings[test] = string(f.Diagnosis.Cause), f
		c.Expect(f.Diagnosis).To(And(HaveField("At", changes[test]), HaveField("Proof", result.ProofIntervention)), test)
	}
	c.Expect(causes).To(Equal(c.marked("shop/flaky_test.go", "cause:")))
	c.Expect(findings["TestSum"]).To(And(HaveField("Stall.Goroutine", "shop.(*Ledger).keep"), HaveField("Rivals", ConsistOf(HavePrefix("shop/shop.go:")))))

	c.Expect(findings["TestClose"].Diagnosis.Patchable()).To(BeFalse())

	alone := func(f result.Finding) *result.Report {
		report := *r
		report.Campaign.Args = []string{"-test.run=^" + f.Test + "$"}
		return &report
	}
	for _, test := range []string{"TestSum", "TestFeatured", "TestReceipt"} {
		c.Expect(built.replay(alone(findings[test]), findings[test])).To(Equal(fault.Reproduced), test)
	}

	job := fix.Job{Dir: c.Dir, Dry: true, Log: io.Discard, Done: func(r fix.Result) { c.Expect(r.Fixed).To(BeTrue(), r.Why) }}
	c.Expect(job.Findings(t.Context(), alone(findings["TestSum"]), []result.Finding{findings["TestSum"]})).To(And(
		MatchRegexp(`(?s)time.Sleep\(hope\)\n\+.*\+\tfor end := .*\+\t\tif sum := l.Sum\(\); sum != 3 {\n\+\t\t\tcontinue`), Not(MatchRegexp(`(?m)^(-\t|\+.*Sell)`))))
}

func TestPlainChases(t *testing.T) {
	t.Parallel()
	c := newPlainCorpus(t)
	built := c.lab(t)
	r, err := built.chase("PASS\na goroutine is left\nFAIL\texample.com/plain/leaky\t0.1s\n")
	c.Expect(r, err).To(HaveField("Findings", HaveExactElements(And(HaveField("Fault", "slow-goroutine"), HaveField("Message", ContainSubstring("a goroutine is left"))))))

	r, err = built.chase("--- FAIL: TestCurrency (0.1s)\n    --- FAIL: TestCurrency/euro (0.1s)\n        " + path.Base(c.lineOf("shared/shared_test.go", "fails")) + ": another currency\nFAIL\n")
	c.Expect(r, err).To(HaveField("Findings", HaveExactElements(HaveField("Diagnosis", And(
		HaveField("Cause", result.CauseLostUpdate), HaveField("At", c.lineOf("shared/shared_test.go", "change")))))))

	r, err = built.chase("--- FAIL: TestWeigh (0.1s)\n    " + path.Base(c.lineOf("pool/pool_test.go", "fails")) + ": another order\nFAIL\n")
	c.Expect(r, err).To(HaveField("Findings", HaveExactElements(HaveField("Diagnosis", And(
		HaveField("Cause", result.CauseEventOrder), HaveField("Why", ContainSubstring("another like it")))))))

	r, err = built.chase("PASS\npanic: Log in goroutine after TestLog has completed: done\n\ngoroutine 7 [running]:\n" +
		"example.com/plain/late.TestLog.func1()\n\t/ci/plain/" + c.lineOf("late/late_test.go", "late") + " +0x45\nFAIL\texample.com/plain/late\t0.1s\n")
	c.Expect(r, err).To(HaveField("Findings", HaveExactElements(HaveField("Diagnosis.Cause", result.CauseLeftover))))
}
