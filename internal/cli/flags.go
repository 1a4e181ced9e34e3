package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/journal/outdir"
	"github.com/flakekit/flakekit/internal/report"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/repeat"
)

// suiteFlags choose, build and run tests, for every command that does that.
type suiteFlags struct {
	repeat.Config
	filters        [5][]string
	short, verbose bool
	shuffle        shuffleFlag
}

var filterFlags = [5]struct{ name, passedAs, usage string }{
	{"run", "-test.run", "run only the Go tests that match this `regexp`"},
	{"skip", "-test.skip", "skip the Go tests that match this `regexp`; also --skip-tests"},
	{"focus", "-ginkgo.focus", "run only the Ginkgo specs that match this `regexp`"},
	{"skip-specs", "-ginkgo.skip", "skip the Ginkgo specs that match this `regexp`"},
	{"label-filter", "-ginkgo.label-filter", "run only the Ginkgo v2 specs whose labels match this `query`"},
}

// register takes what the seeds are without --seed.
func (s *suiteFlags) register(cmd *cobra.Command, seeds string) {
	s.registerRunning(cmd, seeds)
	s.registerChoosing(cmd)
}

// registerRunning adds the flags that say how tests are built and run.
func (s *suiteFlags) registerRunning(cmd *cobra.Command, seeds string) {
	f := cmd.Flags()
	f.StringVarP(&s.Dir, "dir", "C", "", "work as if started in this `folder`; --out stays relative to the current one")
	f.StringVar(&s.Out, "out", "", "the report's `folder` (default: a new one in .flakekit/)")
	f.IntVarP(&s.Parallel, "parallel", "p", 0, "test processes at a time (default: as CPU and memory allow)")
	f.DurationVar(&s.Timeout, "timeout", 0, "limit for one run of one package, or 0 for none (default 30m)")
	f.StringVar(&s.Tags, "tags", "", "build `tags`, separated by commas")
	f.BoolVar(&s.short, "short", false, "tell long tests to skip themselves, as go test -short does")
	f.BoolVarP(&s.verbose, "verbose", "v", false, "show the tests' output as it comes")
	f.BoolVar(&s.Race, "race", false, "build with the race detector")
	f.Int64Var(&s.Seed, "seed", 0, "give every run this seed (default: "+seeds+")")
	f.StringArrayVar(&s.Env, "env", nil, "set `NAME=VALUE` for the tests; {dir} in it is the run's own folder")
	f.BoolVar(&s.UseCluster, "use-cluster", false, "let tests reach the cluster of your KUBECONFIG")
	registerFreshServers(cmd, &s.FreshServers)
	registerControllers(cmd, &s.Controllers, "")
	f.BoolVar(&s.KeepLogs, "keep-logs", false, "keep the folder of every run, also those that pass")
}

func registerFreshServers(cmd *cobra.Command, fresh *bool) {
	cmd.Flags().BoolVar(fresh, "fresh-servers", false, "start a new kube-apiserver and etcd for every run")
}

// controllersFlag keeps a list in one spelling, so that campaigns with the same controllers are equal.
type controllersFlag struct{ list *string }

func (f controllersFlag) String() string { return *f.list }
func (controllersFlag) Type() string     { return "list" }

func (f controllersFlag) Set(typed string) error {
	controllers, err := cluster.Parse(*f.list + "," + typed)
	*f.list = cluster.Join(controllers)
	return err
}

func registerControllers(cmd *cobra.Command, list *string, byDefault string) {
	cmd.Flags().Var(controllersFlag{list}, "controllers", "give envtest Kubernetes' own controllers: garbage-collector, namespace, workloads, or all"+byDefault)
}

// registerChoosing adds the flags that say which tests run, and in what order.
func (s *suiteFlags) registerChoosing(cmd *cobra.Command) {
	f := cmd.Flags()
	for i, filter := range filterFlags {
		f.StringArrayVar(&s.filters[i], filter.name, nil, filter.usage)
	}
	f.Var(f.Lookup("skip").Value, "skip-tests", "")
	_ = f.MarkHidden("skip-tests")
	f.VarPF(&s.shuffle, "shuffle", "", "randomise the order of tests and specs").NoOptDefVal = "on"
}

// config takes the packages from before a --, and the binary's flags from after.
func (s *suiteFlags) config(cmd *cobra.Command, args []string) (repeat.Config, error) {
	c, dash := s.Config, cmd.ArgsLenAtDash()
	if dash < 0 {
		dash = len(args)
	}
	if c.Timeout == 0 && cmd.Flags().Changed("timeout") {
		c.Timeout = gotest.NoTimeout
	}
	c.Out = outdir.Pin(c.Out)
	c.Shuffle = s.shuffle.on
	if s.shuffle.seed != 0 && c.Seed != 0 && c.Seed != s.shuffle.seed {
		return c, errors.New("--shuffle and --seed name different seeds, and a run has only one")
	}
	c.Seed = cmp.Or(c.Seed, s.shuffle.seed)
	if s.short {
		c.Args = append(c.Args, "-test.short")
	}
	if s.verbose {
		c.Output = &lockedWriter{w: report.NewPlainWriter(cmd.OutOrStdout())}
	}
	c.Packages = args[:dash]
	for i, filter := range filterFlags {
		// Ginkgo combines these two; of any other, the last would silently win.
		if len(s.filters[i]) > 1 && filter.name != "focus" && filter.name != "skip-specs" {
			return c, fmt.Errorf("--%s is given more than once: combine the values into one", filter.name)
		}
		for _, value := range s.filters[i] {
			c.Args = append(c.Args, filter.passedAs+"="+value)
		}
	}
	previous := "="
	for _, arg := range args[dash:] {
		if (arg == "." || strings.HasPrefix(arg, "./")) && (strings.Contains(previous, "=") || !strings.HasPrefix(previous, "-") || dash == 0) {
			return c, fmt.Errorf("%s is after --, where it would go to the test binary: put packages before --, and write a flag's value as -flag=value", arg)
		}
		previous = arg
	}
	c.Args = append(c.Args, args[dash:]...)
	return c, nil
}

// lockedWriter lets runs share a writer.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}

// shuffleFlag takes what go test's -shuffle does, and what a boolean flag does.
type shuffleFlag struct {
	on   bool
	seed int64
}

func (*shuffleFlag) Type() string   { return "on|off|SEED" }
func (*shuffleFlag) String() string { return "" }

func (s *shuffleFlag) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	seed, err := strconv.ParseInt(text, 10, 64)
	switch {
	case slices.Contains([]string{"off", "false", "f"}, text):
		*s = shuffleFlag{}
	case slices.Contains([]string{"on", "true", "t"}, text):
		*s = shuffleFlag{on: true}
	case err == nil && seed != 0:
		*s = shuffleFlag{on: true, seed: seed}
	default:
		return errors.New("write on, off, or a seed other than 0")
	}
	return nil
}

type shardFlag struct{ index, total *int }

func (shardFlag) Type() string   { return "I/N" }
func (shardFlag) String() string { return "" }

func (s shardFlag) Set(text string) error {
	i, n, _ := strings.Cut(text, "/")
	index, err1 := strconv.Atoi(strings.TrimSpace(i))
	total, err2 := strconv.Atoi(strings.TrimSpace(n))
	if err1 != nil || err2 != nil || total < 1 {
		return errors.New("write it as I/N, from 0/4 to 3/4 for four shards")
	}
	*s.index, *s.total = index, total
	return nil
}

// gate is the failure rate that is tolerated. Its zero value tolerates none.
type gate float64

func (g *gate) register(cmd *cobra.Command) {
	cmd.Flags().Var(g, "max-failure-rate", "exit 1 only if more than this share of runs fail, such as 2%")
}

func (*gate) Type() string   { return "rate" }
func (*gate) String() string { return "" }

func (g *gate) Set(text string) error {
	number, isPercent := strings.CutSuffix(strings.TrimSpace(text), "%")
	rate, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case err != nil || !(rate >= 0 && rate <= 100):
		return errors.New("write it as a percentage from 0% to 100%, such as 2.5%, or a fraction such as 0.025")
	case isPercent:
		rate /= 100
	case rate >= 1:
		return fmt.Errorf("if you mean %s percent, write %[1]s%%", number)
	}
	*g = gate(rate)
	return nil
}

// exceededBy allows for the rounding in a figure such as 7%.
func (g gate) exceededBy(share float64) bool { return share > float64(g)+1e-12 }
