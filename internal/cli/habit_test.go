package cli

import (
	"slices"
	"strings"
	"testing"
)

func TestFlagsAsGoUsersTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"run -count 5 -run A -skip=B -race -short -v ./...": "run --runs=5 --run=A --skip=B --race --short --verbose ./...",
		"run --count=5 -tags a,b -timeout 0 -n10 -p 2":      "run --runs=5 --tags=a,b --timeout=0 -n10 --parallel=2",
		"run -shuffle 7 --shuffle OFF --shuffle ./a":        "run --shuffle=7 --shuffle=OFF --shuffle ./a",
		"run --shuffle=1 -shuffle=1":                        "run --shuffle=true --shuffle=1",
		"run --exec -race --trace --parallel 2 -- -count 1": "run --exec=-race --trace --parallel=2 -- -count 1",
		"chase -race - -h":                                  "chase --race - --help",
		"hunt -count=1 -faults conflict":                    "hunt --faults=conflict",
		"nonsense -race":                                    "nonsense -race",
	} {
		got, err := respell(newRoot(), strings.Fields(typed))
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s became %q, %v", typed, got, err)
		}
	}
}

func TestOtherFlagsAreShownTheirPlace(t *testing.T) {
	for typed, want := range map[string]string{
		"run -failfast ./...":       "./... -- -test.failfast",
		"run -parallel 4":           "-- -test.parallel=4\nFor flakekit's own, which means something else, write --parallel",
		"hunt --cpu=1,2":            "-- -test.cpu=1,2",
		"run -ginkgo.focus a":       "-- -ginkgo.focus=a",
		"run -ginkgo.v":             "-- -ginkgo.v",
		"run --fail-fast .":         "-- -ginkgo.fail-fast",
		"chase --flake-attempts 2":  "-- -ginkgo.flake-attempts=2",
		"run -mod vendor":           "GOFLAGS=-mod=vendor flakekit",
		"run -coverprofile c.out .": "--exec 'go test -coverprofile=c.out ./...'",
		"run --until-it-fails":      "--max-failures 1",
		"hunt -count 5":             "only flakekit run repeats",
		"run -args -x":              "write -- in its place",
	} {
		if _, err := respell(newRoot(), strings.Fields(typed)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", typed, err)
		}
	}
}

func FuzzRespell(f *testing.F) {
	f.Add("-count 5 -run A -shuffle on -n10 ./... -- -x")
	f.Fuzz(func(t *testing.T, typed string) {
		args := append([]string{"run"}, strings.Split(typed, " ")...)
		once, err := respell(newRoot(), args)
		if err != nil {
			return
		}
		// The two runs differ only in a seed of 1, which is written like the boolean.
		twice, err := respell(newRoot(), once)
		if !slices.Contains(once, "--shuffle=1") && !slices.Contains(once, "--shuffle=0") && (err != nil || !slices.Equal(once, twice)) {
			t.Errorf("%q became %q, and then %q: %v", args, once, twice, err)
		}
		if i := slices.Index(once, "--"); i >= 0 && !slices.Equal(once[i:], args[len(args)-len(once[i:]):]) {
			t.Errorf("what follows -- was changed: %q", once)
		}
	})
}
