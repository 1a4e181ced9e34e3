package hunt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/conflict"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/replay"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
	"github.com/flakekit/flakekit/testkit/testenv"
)

// corpus is a copy of testdata/corpus, as a module in a workspace.
type corpus struct {
	*WithT
	repeat.Config
}

// moreRequirements are the corpus's beyond this module's.
const moreRequirements = `
require (
	github.com/nxadm/tail v1.4.8
	github.com/onsi/ginkgo v1.16.5
	github.com/stretchr/testify v1.11.1
	gopkg.in/tomb.v1 v1.0.0-20141024135613-dd632973f1e7
)
`

// newCorpus starts a server for each name, and puts its kubeconfig's path in that variable. The runs share
// those servers, and so count as using a cluster.
func newCorpus(t testing.TB, servers ...string) corpus {
	log.SetLogger(logr.Discard())
	root := filepath.Join(t.TempDir(), "a workspace")
	c := corpus{NewWithT(t), repeat.Config{Dir: filepath.Join(root, "corpus"), Log: io.Discard, Campaign: result.Campaign{Tags: "corpus", UseCluster: true}}}
	c.Expect(os.CopyFS(c.Dir, os.DirFS("testdata/corpus"))).To(Succeed())
	c.write("go.mod", strings.Replace(c.ours("go.mod"), "module github.com/flakekit/flakekit", "module example.com/corpus", 1)+moreRequirements)
	c.write("go.sum", c.ours("go.sum")+c.ours("cmd/flakekit/testdata/ginkgo1/go.sum"))
	for _, name := range []string{"operator_test.go", "waits_test.go"} {
		c.write("ginkgo1/"+name, c.read("timing/"+name))
		c.write("reported/"+name, c.read("timing/"+name))
		c.write("causes/"+name, c.read("timing/"+name))
	}
	c.write("../go.work", "go 1.25.0\n\nuse ./corpus\n")
	for _, name := range servers {
		env, err := testenv.Start(t.Context(), testenv.Options{})
		c.Expect(err).NotTo(HaveOccurred())
		t.Cleanup(func() { c.Expect(env.Stop()).To(Succeed()) })
		c.write("../"+name, string(env.Environment.KubeConfig))
		c.Env = append(c.Env, name+"="+filepath.Join(root, name))
	}
	return c
}

// ours reads a file of this module.
func (c corpus) ours(name string) string {
	data, err := os.ReadFile(filepath.Join("../..", name))
	c.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// lab hunts and replays with one build of each package, so the code must not be edited meanwhile.
type lab struct {
	corpus
	t        testing.TB
	launcher *launch.Launcher
}

func (c corpus) lab(t testing.TB) lab {
	launcher, err := repeat.Launcher(t.Context(), c.Config, faults.Parts()...)
	c.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { c.Expect(launcher.Close()).To(Succeed()) })
	return lab{c, t, launcher}
}

func (l lab) hunt(c Config) (*result.Report, error) {
	if *recordPairs {
		c.compared = func(in explain.Input) { l.record(in) }
	}
	return c.run(l.t.Context(), l.launcher)
}

func (l lab) chase(log string) (*result.Report, error) {
	module, targets := targetsOf(l.t, l.Dir, log)
	return Chase{Config: Config{Config: l.Config, Budget: time.Hour, repeating: time.Second}, Module: module, Targets: targets}.run(l.t.Context(), l.launcher)
}

// lineOf returns the one line of a file that has a mark.
func (c corpus) lineOf(name, mark string) string {
	lines := slices.Collect(maps.Keys(c.marked(name, mark)))
	c.Expect(lines).To(HaveLen(1), mark)
	return lines[0]
}

func (l lab) replay(r *result.Report, f result.Finding) (fault.Result, error) {
	listing, err := gotest.List(l.t.Context(), repeat.BuildOptions(l.Config), []string{f.Package})
	if err != nil {
		return fault.Unknown, err
	}
	reading, err := replay.Replay{Report: r, Finding: f, Output: io.Discard, Log: io.Discard}.On(l.t.Context(), l.launcher, listing.Packages[0])
	l.t.Log(reading.Why)
	return reading.Result, err
}

func (c corpus) write(name, content string) {
	c.Expect(os.WriteFile(filepath.Join(c.Dir, name), []byte(content), 0o600)).To(Succeed())
}

func (c corpus) read(name string) string {
	data, err := os.ReadFile(filepath.Join(c.Dir, name))
	c.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// marked returns what follows a mark in a file's comments, by file:line.
func (c corpus) marked(name, mark string) map[string]string {
	found := map[string]string{}
	for i, line := range strings.Split(c.read(name), "\n") {
		if _, text, ok := strings.Cut(line, "// "+mark); ok {
			text, _, _ = strings.Cut(text, " // ")
			found[fmt.Sprint(name, ":", i+1)] = strings.TrimSpace(text)
		}
	}
	return found
}

func TestCorpus(t *testing.T) {
	t.Parallel()
	c := newCorpus(t, "SERVER", "ANOTHER")
	var last Progress
	lab := c.lab(t)
	r, err := lab.hunt(Config{Config: c.Config, Faults: []string{conflict.Name}, Budget: time.Hour, Trials: func(p Progress) { last = p }})
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(last).To(And(HaveField("Done", BeNumerically(">", 0)), HaveField("Budget", time.Hour)))

	rivals, got := c.marked("operator_test.go", "rival:"), map[string]string{}
	for _, s := range r.Hunt.Sites {
		got[s.Site] = string(s.Verdict)
	}
	findings := map[string]result.Finding{}
	causeOfFlaw := map[string]result.Cause{
		" with no retry": result.CauseUnretriedWrite, " with a retry that can't succeed": result.CauseBrokenRetry, " with a retry that runs out": result.CauseExhaustedRetry,
	}
	var broken []string
	for _, f := range r.Findings {
		findings[f.Test] = f
		if f.Fault == result.NoFault && f.Diagnosis.Cause == result.CauseUnknown {
			broken = append(broken, f.Test)
			c.Expect(f).To(And(HaveField("Rate", 1.0), HaveField("Fix", BeEmpty())))
			continue
		}
		flaw := f.Summary[strings.Index(f.Summary, " with "):]
		c.Expect(f.Diagnosis).To(And(HaveField("Cause", causeOfFlaw[flaw]), HaveField("Blame", result.BlameTest), HaveField("At", f.Site)), f.Test)
		c.Expect(f.Rivals).To(HaveLen(1))
		got[f.Site] += flaw + "; " + rivals[f.Rivals[0]]
	}
	want := c.marked("writes_test.go", "want:")
	for site, name := range rivals {
		if name == "reconciler" {
			want[site] = "no-rival" // where the test calls it itself
		}
	}
	c.Expect(got).To(Equal(want))
	c.Expect(broken).To(ConsistOf("TestAlwaysFails", "TestSuite/TestMethod"))
	c.Expect(findings["TestNoRetry"].Fix).To(ContainSubstring("with `k8s.Get`, make the change, and return the error of `k8s.Update(ctx, changed(cm))`"))
	c.Expect(findings["TestExpectInsideEventually"].Fix).To(ContainSubstring("the polled function's own"))
	c.Expect(r.Gaps).To(ConsistOf("writes that could not be judged: 1", HaveSuffix("should have reached and didn't: 1")))
	c.Expect(r.Tests).To(ContainElement(And(HaveField("Name", "TestAlwaysFails"), HaveField("Failures", controls))))
	c.Expect(findings["TestHelper/bare"].Callers).To(HaveExactElements(BeKeyOf(c.marked("writes_test.go", "caller"))))
	c.Expect(findings["a spec races"].Timeline).To(HaveExactElements(
		HaveField("Action", "get ConfigMap spec-races"), And(HaveField("Rival", true), HaveField("Action", HavePrefix("update"))), HaveField("Refused", true)))
	c.Expect(c.read(".flakekit/latest/runs/0001/trace.jsonl")).NotTo(MatchRegexp("managed|BEGIN|Bearer"), "no body and no credential")

	t.Run("replay", func(t *testing.T) {
		c := corpus{NewWithT(t), c.Config}
		var output bytes.Buffer
		replay := func(test string) (fault.Result, error) {
			stored, err := journal.Open(r.Dir)
			c.Expect(err).NotTo(HaveOccurred())
			reading, err := replay.Replay{Report: stored, Finding: findings[test], Output: &output, Log: io.Discard, UseCluster: true}.Run(t.Context())
			t.Log(reading.Why)
			return reading.Result, err
		}
		c.Expect(replay("TestNoRetry")).To(Equal(fault.Reproduced))
		c.Expect(lab.replay(r, findings["TestRetryRunsOut"])).To(Equal(fault.Reproduced))
		c.Expect(output.String()).To(ContainSubstring("the object has been modified"))

		original := c.read("writes_test.go")
		defer c.write("writes_test.go", original)
		const racy = "check(t, cm, k8s.Update(ctx, changed(cm))) // want: race with no retry; reconciler\n"
		for _, edit := range []struct {
			to   string
			want fault.Result
		}{
			{"\n\n// moved down\n" + racy, fault.Reproduced},
			{"check(t, cm, retry.RetryOnConflict(retry.DefaultRetry, func() error {\nreturn k8s.Update(ctx, changed(refetch(cm)))\n}))\n", fault.Survived},
			{"if testing.Short() {\n" + racy + "}\n", fault.Unknown},
		} {
			c.write("writes_test.go", strings.Replace(original, racy, edit.to, 1))
			c.Expect(replay("TestNoRetry")).To(Equal(edit.want), edit.to)
		}
		const exhausted = "k8s.Update(ctx, changed(refetch(cm))) // want: race with a retry that runs out"
		c.write("writes_test.go", strings.Replace(original, exhausted, "k8s.Patch(ctx, changed(cm.DeepCopy()), client.MergeFrom(cm)) //", 1))
		c.Expect(replay("TestRetryRunsOut")).To(Equal(fault.Survived))
	})

	t.Run("a finding of the first release", func(t *testing.T) {
		f := findings["TestHelper/bare"]
		var now fault.Recipe
		NewWithT(t).Expect(json.Unmarshal(f.Recipe, &now)).To(Succeed())
		files, _ := json.Marshal(now.Files)
		f.Recipe = fmt.Appendf(nil, `{"target": {"path": %q, "n": 0, "mode": "race", "tries": 1}, "files": %s, "site": %q,
			"test": "TestHelper", "resource": "configmaps", "nth": 0, "repeat": 0}`, now.Path, files, f.Site)
		NewWithT(t).Expect(lab.replay(r, f)).To(Equal(fault.Reproduced))
	})

	t.Run("a finding of the second release", func(t *testing.T) {
		f := findings["TestNoRetry"]
		var now fault.Recipe
		NewWithT(t).Expect(json.Unmarshal(f.Recipe, &now)).To(Succeed())
		files, _ := json.Marshal(now.Files)
		f.Recipe = fmt.Appendf(nil, `{"orders": {"TestNoRetry": {"hold": "slow-controller", "stall": 2500000000, "only": [{"resource": "configmaps"}], "patient": true,
			"targets": [{"path": %q, "n": 0, "races": 1, "force": true}]}}, "test": "TestNoRetry", "files": %s, "path": %[1]q, "resource": "configmaps"}`, now.Path, files)
		NewWithT(t).Expect(lab.replay(r, f)).To(Equal(fault.Reproduced))
	})

	t.Run("chase", func(t *testing.T) {
		g, racy := NewWithT(t), findings["TestNoRetry"]
		chased, err := lab.chase(fmt.Sprintf("--- FAIL: TestNoRetry (0.01s)\n    %s: %s\n", racy.Location, racy.Message))
		g.Expect(chased, err).To(HaveField("Findings", HaveExactElements(And(HaveField("Site", racy.Site), HaveField("Diagnosis.Cause", result.CauseUnretriedWrite)))))
		g.Expect(chased.Hunt.Chased).To(HaveExactElements(HaveField("Finding", "c1")))
		g.Expect(lab.replay(chased, chased.Findings[0])).To(Equal(fault.Reproduced))
		g.Expect(journal.Open(chased.Dir)).To(HaveField("Gaps", BeEmpty()))

		_, err = lab.chase("--- FAIL: TestHelper/gone (0.01s)\n")
		g.Expect(err).To(MatchError(ContainSubstring("isn't here")))
	})

	t.Run("strict, with a fixed port", func(t *testing.T) {
		g, config := NewWithT(t), c.Config
		config.Env = append(slices.Clone(config.Env), "PORT="+filepath.Join(c.Dir, "go.mod"))
		config.Args = []string{"-test.run=TestNoRival|TestRetry$"}
		r, err := Run(t.Context(), Config{Config: config, Faults: []string{conflict.Name}, Strict: true})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(r.Findings).To(HaveExactElements(And(HaveField("Test", "TestNoRival"), HaveField("Forced", true))))
	})

	t.Run("run with faults", func(t *testing.T) {
		g, config := NewWithT(t), c.Config
		config.Runs, config.Args = 1, []string{"-test.run=TestWaitsForTheRival"}
		// The hunt's launcher has the package built.
		for rule, failures := range map[string]int{"conflict,caller=test,times=1": 1, "Conflict, caller=Controller, times=1,": 0} {
			config.Inject = []string{rule}
			g.Expect(repeat.With(t.Context(), config, lab.launcher, repeat.Hooks{})).To(And(HaveField("FailedRuns", failures), HaveField("Gaps", BeEmpty())))
		}
	})
}
