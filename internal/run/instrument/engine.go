package instrument

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strings"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/cluster"
	"github.com/flakekit/flakekit/internal/inject"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// engineDir is the folder in the user's module that the overlay puts flakekit's packages below.
const engineDir = "zz_flakekit_engine"

// These take the engine's import path, the imports of the faults' parts, and the arguments that they make.
const (
	probeStarter = `package engine

import (
	probes "%[1]s/probe"
	"%[1]s/probe/points"
%[2]s)

type Wait = probes.Wait

var probe = probes.Start()

func init() {
	if probe != nil {
		points.Start(probe%[3]s)
	}
}
`
	tapStarter = `package engine

import (
	"%[1]s/probe/tap"
%[2]s)

func newTap() *tap.Tap { return tap.New(probe%[3]s) }
`
)

const clusterStarter = `package engine

import (
	"strings"

	"k8s.io/client-go/rest"

	"%s/cluster"
)

func startControllers(config *rest.Config) (stop func(), err error) {
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	return cluster.StartAsked(strings.TrimSuffix(config.Host, "/"), transport)
}
`

// engineFiles returns the overlay that adds the probe and the faults' parts to p's tests, and connects the hooks.
func engineFiles(p *gotest.Package, parts []fs.FS, placed []hook) (map[string]string, error) {
	root := p.Module.Path + "/" + engineDir
	files := map[string]string{filepath.Join(p.Dir, "zz_flakekit_engine_test.go"): fmt.Sprintf("package %s_test\n\nimport _ %q\n", p.Name, root)}
	add := func(name, text string) {
		// The constraint lets the engine use Go 1.22 in a module that names an older Go.
		files[filepath.Join(p.Module.Dir, engineDir, name)] = "//go:build go1.22\n\n" + text
	}
	for i, h := range placed {
		name := fmt.Sprint("hook", i)
		add(name+".go", h.glue(name))
	}
	sources := map[string]fs.FS{"call": call.Source, "inject": inject.Source, "probe": probe.Source}
	start := func(starter, folder string) string {
		var imports, arguments string
		for i, part := range parts {
			if _, err := fs.Stat(part, folder); err == nil {
				name := fmt.Sprint("part", i)
				sources[name] = part
				imports += fmt.Sprintf("\t%s %q\n", name, path.Join(root, name, folder))
				arguments += ", " + name + ".New(probe)"
			}
		}
		return fmt.Sprintf(starter, root, imports, arguments)
	}
	add("start.go", start(probeStarter, "woven"))
	// The tap needs what client-go does, which another module may lack.
	if Taps(p) {
		add("tap.go", start(tapStarter, "inside"))
	}
	if p.Envtest {
		sources["cluster"] = cluster.Source
		add("cluster.go", fmt.Sprintf(clusterStarter, root))
	}
	for folder, source := range sources {
		err := fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || name == "source.go" || strings.HasSuffix(name, "_test.go") {
				return err
			}
			text, err := fs.ReadFile(source, name)
			add(path.Join(folder, name), strings.ReplaceAll(string(text), `"`+call.OwnPackages+"internal/", `"`+root+"/"))
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}
