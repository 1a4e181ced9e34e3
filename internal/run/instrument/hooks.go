package instrument

import (
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/flakekit/flakekit/internal/probe"
)

//go:embed hooks
var hookFiles embed.FS

func hookFile(name string) string {
	data, err := hookFiles.ReadFile("hooks/" + name + ".go.txt")
	if err != nil {
		panic(err)
	}
	return string(data)
}

// hook is a change to one package of a suite's dependencies.
type hook struct {
	pkg   string
	files []string // those that may hold the edits' code
	edits []edit
	// added returns a file that joins the package, given the text of the others. It can import
	// only what those do.
	added func(source string) string
	// variable is what the hooked package calls, and value what the engine sets it to.
	variable, variableType, value string
	// loss completes "without the hook,". It is empty if nothing works without it.
	loss string
	// lost is what the probe can't do without it, if anything.
	lost probe.Ability
}

// edit never adds or removes a line, so that stack traces stay true.
type edit struct {
	pattern, replacement string
	optional             bool
}

const (
	envtest       = "sigs.k8s.io/controller-runtime/pkg/envtest"
	beginWaitType = "func(string, time.Duration) Wait"
	startingType  = "(string, <-chan struct{}) func()"
	waitsLoss     = "its waits are taken for hand-written loops, which finds less"
	pollStart     = `(?m)^func Poll%s\(ctx context\.Context, %s, condition ConditionWithContextFunc\) error \{`
)

func fixed(text string) func(string) string { return func(string) string { return text } }

func pollEdit(names, parameters, limit, immediate string, optional bool) edit {
	return edit{
		pattern:     fmt.Sprintf(pollStart, names, parameters),
		replacement: fmt.Sprintf("$0 defer flakekitSteer(ctx, &interval, %s, %s, &condition)();", limit, immediate),
		optional:    optional,
	}
}

var ginkgoFailEdit = edit{pattern: `(?m)^func \(f \*Failer\) Fail\(.*\) \{`, replacement: "$0 flakekitFail();"}

// startEdits call the hook's flakekitStarting as a part of a manager begins to start, and what
// that returns when the part logs that it is ready.
func startEdits(receiver, arguments, ready string) []edit {
	return []edit{
		{
			pattern:     `(?m)^func \(` + receiver + `\) Start\(ctx context\.Context\) error \{`,
			replacement: "$0 flakekitStarted := flakekitStarting(" + arguments + "); defer flakekitStarted();",
		},
		{pattern: `(?m)^\t+\S+\.Info\("` + ready + `"`, replacement: "flakekitStarted(); $0"},
	}
}

var hooks = []hook{
	{
		pkg: "k8s.io/client-go/transport", files: []string{"round_trippers.go"},
		edits: []edit{{
			pattern:     `(?m)^func HTTPWrappersForConfig\(config \*Config, rt http\.RoundTripper\) \(http\.RoundTripper, error\) \{`,
			replacement: "$0 rt = flakekitWrap(rt);",
		}},
		added:    fixed(hookFile("transport")),
		variable: "FlakekitWrap", value: "newTap().Wrap",
	},
	{
		pkg: "testing", files: []string{"testing.go"},
		edits: []edit{
			{pattern: `(?m)^func tRunner\(t \*T, fn func\(t \*T\)\) \{`, replacement: "$0 flakekitBegin(t);"},
			{pattern: `(?m)^func \(t \*T\) Parallel\(\) \{`, replacement: "$0 defer flakekitPause(t)();"},
			{pattern: `(?m)^\t<-t\.parent\.barrier\b`, replacement: "$0; flakekitResume(t)"},
			// Ginkgo refuses the flag -test.parallel.
			{pattern: `(newTest\w+)\(\*parallel,`, replacement: "$1(flakekitParallel(*parallel),"},
			{pattern: `(?m)^func \(c \*common\) Fail\(\) \{`, replacement: "$0 flakekitFail();"},
			{pattern: `testRan, testOk := runTests\(`, replacement: "defer flakekitEnd(); m.tests = flakekitArrange(m.tests); $0"},
		},
		added:    fixed(hookFile("testing")),
		variable: "FlakekitTests", value: "probe.Tests()",
		loss: "Go tests can't be told apart, and only Ginkgo specs get faults", lost: probe.NameTests,
	},
	{
		pkg: "github.com/onsi/ginkgo/v2/internal", files: []string{"failer.go", "ordering.go"},
		edits:    []edit{ginkgoFailEdit, {pattern: `(?m)^func OrderSpecs\(`, replacement: "func flakekitOrderSpecs("}},
		added:    fixed(hookFile("ginkgo2")),
		variable: "FlakekitTests", variableType: "interface{ Fail(); Arrange([]string) []int }", value: "probe.Tests()",
		loss: "faults go on while a failed spec cleans up, and the specs' order can't be changed", lost: probe.ArrangeTests,
	},
	{
		pkg: "github.com/onsi/ginkgo/internal/failer", files: []string{"failer.go"},
		edits:    []edit{ginkgoFailEdit},
		added:    fixed(hookFile("ginkgo1_failer")),
		variable: "FlakekitFail", variableType: "func()", value: "probe.Tests().Fail",
		loss: "faults go on while a failed spec cleans up",
	},
	{
		pkg: "github.com/onsi/ginkgo/internal/suite", files: []string{"suite.go"},
		edits:    []edit{{pattern: `NewSerialIterator\(specs\.Specs\(\)\)`, replacement: "NewSerialIterator(flakekitArrange(specs.Specs()))"}},
		added:    fixed(hookFile("ginkgo1_suite")),
		variable: "FlakekitArrange", variableType: "func([]string) []int", value: "probe.Tests().Arrange",
		loss: "the specs' order can't be changed", lost: probe.ArrangeTests,
	},
	{
		pkg: "sigs.k8s.io/controller-runtime/pkg/internal/controller", files: []string{"controller.go"},
		edits: append(startEdits(`c \*Controller\S*`, "ctx, c.Name", "Starting workers"), edit{
			pattern:     `(?m)^(func \(c \*Controller\S*\) Reconcile\(ctx context\.Context, req \S+\)) \(_ reconcile\.Result, err error\) \{`,
			replacement: "$1 (flakekitResult reconcile.Result, err error) { defer flakekitPass(c.Name, req, &flakekitResult, &err)();",
		}),
		added:    fixed(hookFile("controller")),
		variable: "FlakekitProbe", value: "probe",
		variableType: "interface{ Starting" + startingType + "; BeginPass(string, string) func(bool, time.Duration) time.Duration }",
		loss:         "controllers can't be made to start late, and more causes stay unknown",
		lost:         probe.HoldStarts,
	},
	{
		pkg: "sigs.k8s.io/controller-runtime/pkg/cache/internal", files: []string{"cache_reader.go", "informers.go", "informers_map.go"},
		edits: []edit{
			{pattern: `(?m)^func \(ip \*\w+\) Start\(ctx context\.Context\).* \{`, replacement: "$0 flakekitStarting(ctx);"},
			{pattern: `(?m)^(func \(c \*CacheReader\) Get\(.*\)) error \{`, replacement: "$1 (flakekitErr error) { defer c.flakekitGot(key, out, &flakekitErr);"},
			{pattern: `(?m)^func \(c \*CacheReader\) List\(.*\) error \{`, replacement: "$0 c.flakekitListed(opts);"},
		},
		added:    fixed(hookFile("cache")),
		variable: "FlakekitProbe", value: "probe",
		variableType: "interface{ Starting" + startingType + "; ReadCache(_, _, _, _, _ string) }",
		loss:         "reads from a cache aren't seen, and more causes stay unknown",
		lost:         probe.HoldStarts,
	},
	{
		pkg: "sigs.k8s.io/controller-runtime/pkg/webhook", files: []string{"server.go"},
		edits:    startEdits(`s \*\w*Server`, "ctx", "Serving webhook server"),
		added:    fixed(hookFile("webhook")),
		variable: "FlakekitStarting", value: "probe.Starting",
		loss: "a webhook server can't be made to start late", lost: probe.HoldStarts,
	},
	{
		pkg: envtest, files: []string{"server.go"},
		edits: []edit{
			{pattern: `(?m)^type Environment struct \{`, replacement: "$0 flakekitStop func();"},
			{
				pattern:     `(?m)^(func \(te \*Environment\) Start\(\)) \(\*rest\.Config, error\) \{`,
				replacement: "$1 (_ *rest.Config, flakekitErr error) { defer te.flakekitStarted(&flakekitErr);",
			},
			{pattern: `(?m)^func \(te \*Environment\) Stop\(\) error \{`, replacement: "$0 te.flakekitStopping();"},
		},
		added:    fixed(hookFile("envtest")),
		variable: "FlakekitStartControllers", value: "startControllers",
		loss: "--controllers can't be given to it", lost: probe.StartControllers,
	},
	{
		pkg: "github.com/onsi/gomega/internal", files: []string{"async_assertion.go"},
		edits: []edit{
			{pattern: `(?m)^func \(assertion \*AsyncAssertion\) match\(.*\) bool \{`, replacement: "$0 flakekit := assertion.flakekitBegin(matcher); defer flakekit.End();"},
			{pattern: `(?m)^\ttimeout := (.*\))$`, replacement: "\ttimeout := flakekit.Deadline($1)"},
			{pattern: `(nextPoll = |case <-)(assertion\.afterPolling\(\)|time\.After\(assertion\.pollingInterval\))`, replacement: "${1}flakekit.Sleep($2)"},
			{pattern: `(if \w+ == nil .*&& matches == desiredMatch) \{`, replacement: "$1 && !flakekit.Again() {"},
		},
		added:    fixed(hookFile("gomega") + hookFile("wait_type")),
		variable: "FlakekitBeginWait", variableType: beginWaitType, value: "probe.BeginWait",
		loss: waitsLoss, lost: probe.StepWaits,
	},
	{
		pkg: "k8s.io/apimachinery/pkg/util/wait", files: []string{"wait.go", "poll.go"},
		edits: []edit{
			pollEdit("WithContext", "interval, timeout time.Duration", "timeout", "false", false),
			pollEdit("ImmediateWithContext", "interval, timeout time.Duration", "timeout", "true", false),
			pollEdit("(?:Until|Infinite)WithContext", "interval time.Duration", "0", "false", false),
			pollEdit("Immediate(?:Until|Infinite)WithContext", "interval time.Duration", "0", "true", false),
			// These two came with v0.27.
			pollEdit("UntilContextCancel", "interval time.Duration, immediate bool", "0", "immediate", true),
			pollEdit("UntilContextTimeout", "interval, timeout time.Duration, immediate bool", "timeout", "immediate", true),
		},
		added:    fixed(hookFile("wait") + hookFile("wait_type")),
		variable: "FlakekitBeginWait", value: "probe.BeginWait",
		loss: waitsLoss, lost: probe.StepWaits,
	},
	{
		pkg: "github.com/stretchr/testify/assert", files: []string{"assertions.go"},
		edits: []edit{
			{
				pattern:     `(?m)^func Eventually\(t TestingT, condition func\(\) bool, waitFor time\.Duration, tick time\.Duration, .*\) bool \{`,
				replacement: "$0 defer flakekitEventually(waitFor, &tick, &condition)();",
			},
			{
				pattern: `(?m)^func EventuallyWithT\(t TestingT, condition func\(collect \*CollectT\), waitFor time\.Duration, tick time\.Duration, .*\) bool \{`,
				replacement: "$0 _, flakekitSleep, flakekitEnd := flakekitSteer(waitFor, &tick); defer flakekitEnd(); " +
					"flakekitPoll := condition; condition = func(c *CollectT) { if flakekitSleep() { flakekitPoll(c) } };",
				optional: true,
			},
		},
		added: func(source string) string {
			atOnce := regexp.MustCompile(`go checkCond\(\)\s+for \{`).MatchString(source) // from v1.11
			return hookFile("testify") + hookFile("wait_type") + fmt.Sprintf("\nconst flakekitPollsAtOnce = %v\n", atOnce)
		},
		variable: "FlakekitBeginWait", value: "probe.BeginWait",
		loss: waitsLoss, lost: probe.StepWaits,
	},
}

// addedFile is the name of the file that joins a hooked package.
const addedFile = "zz_flakekit_hook.go"

// apply returns the new text of the files of the package in dir, by name.
func (h hook) apply(dir string) (map[string]string, error) {
	files := map[string]string{}
	var all strings.Builder
	for _, name := range h.files {
		original := filepath.Join(dir, name)
		source, err := os.ReadFile(original)
		if os.IsNotExist(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		files[name] = "//line " + original + ":1\n" + string(source)
		all.Write(source)
	}
	for _, e := range h.edits {
		pattern := regexp.MustCompile(e.pattern)
		if !e.optional && !pattern.MatchString(all.String()) {
			return nil, fmt.Errorf("the code of %s isn't as flakekit knows it", h.pkg)
		}
		for name, text := range files {
			files[name] = pattern.ReplaceAllString(text, e.replacement)
		}
	}
	files[addedFile] = h.added(all.String())
	return files, nil
}

// glue returns the engine's file that connects the hook. An internal package can't be
// imported, so its variable is reached through the linker.
func (h hook) glue(name string) string {
	if h.variableType == "" {
		return fmt.Sprintf("package engine\n\nimport hooked %q\n\nfunc init() {\n\tif probe != nil {\n\t\thooked.%s = %s\n\t}\n}\n", h.pkg, h.variable, h.value)
	}
	return fmt.Sprintf("package engine\n\nimport (\n\t\"time\"\n\t_ \"unsafe\"\n)\n\nvar _ time.Duration\n\n//go:linkname %[1]s %[2]s.%[3]s\nvar %[1]s %[4]s\n\nfunc init() {\n\tif probe != nil {\n\t\t%[1]s = %[5]s\n\t}\n}\n",
		name, h.pkg, h.variable, h.variableType, h.value)
}
