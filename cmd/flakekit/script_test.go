package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/run/assets"
	"github.com/flakekit/flakekit/internal/run/warm"
	"github.com/flakekit/flakekit/testkit/testenv"
)

var update = flag.Bool("update", false, "rewrite the expected output in testdata/script")

// patience bounds waits that end soon unless something is broken.
const patience = 3 * time.Minute

func TestMain(m *testing.M) {
	warm.StandIn() // This binary is flakekit, and so its stand-ins too.
	testscript.Main(m, map[string]func(){"flakekit": main})
}

func TestScripts(t *testing.T) {
	out, err := exec.Command("go", "env", "-json", "GOCACHE", "GOMODCACHE", "GOPROXY", "GOFLAGS", "GOTOOLCHAIN", "GOSUMDB", "GOENV").Output()
	if err != nil {
		t.Fatal(err)
	}
	var goEnv map[string]string
	if err := json.Unmarshal(out, &goEnv); err != nil {
		t.Fatal(err)
	}
	testdata, err := filepath.Abs("testdata")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", UpdateScripts: *update, RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			for name, value := range goEnv {
				env.Setenv(name, value)
			}
			for _, name := range []string{"HOME", "KUBEBUILDER_ASSETS", "FLAKEKIT_CACHE", "XDG_CACHE_HOME", "SSL_CERT_FILE", "HTTPS_PROXY"} {
				env.Setenv(name, os.Getenv(name))
			}
			env.Setenv("TESTDATA", testdata)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": status, "counts": counts, "await": await, "emptied": emptied, "gone": gone, "signal": signal, "server": server, "manager": manager,
		},
	})
}

// status CODE COMMAND... runs a command that must exit with that code.
func status(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		code = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit status %d, want %s", code, args[0])
	}
}

// server starts a kube-apiserver for the rest of the script, and puts the path of its kubeconfig in $SERVER.
func server(ts *testscript.TestScript, _ bool, _ []string) {
	env, err := testenv.Start(context.Background(), testenv.Options{})
	ts.Check(err)
	ts.Defer(func() { _ = env.Stop() })
	ts.Check(os.WriteFile(ts.MkAbs("kubeconfig"), env.Environment.KubeConfig, 0o600))
	ts.Setenv("SERVER", ts.MkAbs("kubeconfig"))
}

// manager names kube-controller-manager for the rest of the script, which may then have a cache of its own.
func manager(ts *testscript.TestScript, _ bool, _ []string) {
	servers, err := assets.Find(context.Background(), ".", io.Discard)
	ts.Check(err)
	program, err := assets.FindManager(context.Background(), servers.Version, io.Discard)
	ts.Check(err)
	ts.Setenv(cluster.ProgramVariable, program)
}

// counts DIR prints what is the same each time in a report.
func counts(ts *testscript.TestScript, _ bool, args []string) {
	r, err := journal.Open(ts.MkAbs(args[0]))
	ts.Check(err)
	w := ts.Stdout()
	fmt.Fprintf(w, "suite %d/%d %s\n", r.FailedRuns, r.Runs, r.History)
	for _, t := range r.Tests {
		fmt.Fprintln(w, strings.TrimSpace(fmt.Sprintf("test %d/%d %s %s", t.Failures, t.Runs, t.Name, strings.Trim(strings.TrimPrefix(fmt.Sprint(t.Kinds), "map"), "[]"))))
	}
	for _, g := range r.Groups {
		message, _, _ := strings.Cut(g.Message, "\n")
		fmt.Fprintf(w, "%s %d %s at %s %q follows=%s: %s\n", g.ID, g.Failures, g.Kind, filepath.Base(g.Location), g.Tests, g.Follows, message)
	}
	for _, trouble := range r.Trouble {
		fmt.Fprintln(w, "trouble", trouble.Attempts, trouble.Reason)
	}
	for _, gap := range r.Gaps {
		fmt.Fprintln(w, "gap", gap)
	}
}

func eventually(ts *testscript.TestScript, what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("waited in vain for %s", what)
		}
	}
}

// await FILE waits for a file to have content.
func await(ts *testscript.TestScript, _ bool, args []string) {
	eventually(ts, args[0], func() bool {
		data, _ := os.ReadFile(ts.MkAbs(args[0]))
		return len(data) > 0
	})
}

// emptied DIR waits for a folder to have nothing in it.
func emptied(ts *testscript.TestScript, _ bool, args []string) {
	eventually(ts, "the end of what is in "+args[0], func() bool {
		entries, err := os.ReadDir(ts.MkAbs(args[0]))
		return err == nil && len(entries) == 0
	})
}

// gone [-soon] FILE checks that none of the processes listed in a file is alive.
func gone(ts *testscript.TestScript, negated bool, args []string) {
	pids := strings.Fields(ts.ReadFile(args[len(args)-1]))
	if len(pids) == 0 {
		ts.Fatalf("no process is listed")
	}
	for _, text := range pids {
		pid, err := strconv.Atoi(text)
		ts.Check(err)
		dead := func() bool {
			state, err := (&process.Process{Pid: int32(pid)}).Status()
			return err != nil || state[0] == process.Zombie
		}
		if args[0] == "-soon" {
			eventually(ts, "the end of process "+text, dead)
		} else if dead() == negated {
			ts.Fatalf("process %d: gone is %v", pid, negated)
		}
	}
}

// signal INT|KILL signals the last background command.
func signal(ts *testscript.TestScript, _ bool, args []string) {
	background := ts.BackgroundCmds()
	ts.Check(background[len(background)-1].Process.Signal(map[string]syscall.Signal{"INT": syscall.SIGINT, "KILL": syscall.SIGKILL}[args[0]]))
}
