package instrument

import (
	"go/version"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/instrument/weave"
)

// libraries get points beside the module's own packages: the informers, work queues and fakes that tests race with.
var libraries = []string{
	"k8s.io/client-go/testing",
	"k8s.io/client-go/tools/cache",
	"k8s.io/client-go/util/workqueue",
	"sigs.k8s.io/controller-runtime/pkg/client/fake",
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue",
}

// woven is a package with points.
type woven struct {
	importPath string
	// files has their texts: by path for the module's own, which go into the overlay, and by name for a library's.
	files map[string]string
	own   bool
}

// weaveAll returns the packages of p's test binary that get points, and says which are left out.
func weaveAll(p *gotest.Package) (all []woven, left []Misfit, err error) {
	texts, err := p.Overlay()
	if err != nil {
		return nil, nil, err
	}
	parts := p.Parts()
	names := map[string]string{}
	for _, part := range parts {
		names[part.ImportPath] = part.Name
	}
	if p.Unwoven {
		left = append(left, unwoven("the code of "+p.ImportPath, "a test of it fails with flakekit's points and passes without"))
	}
	all = make([]woven, len(parts))
	var weaving errgroup.Group
	weaving.SetLimit(4)
	for i, part := range parts {
		dir, inModule := p.Module.Rel(filepath.ToSlash(part.Dir) + "/")
		own := inModule && part.Origin == gotest.Main
		if !own && !slices.Contains(libraries, part.ImportPath) || own && p.Unwoven {
			continue
		}
		generic := version.Compare("go"+part.GoVersion, "go1.18") >= 0
		if !generic && part.ImportPath == p.ImportPath {
			left = append(left, Misfit{Note: "map-order and clock can't be tried in " + p.Module.Path + ", since its go.mod names a Go before 1.18"})
		}
		source := weave.Package{Name: part.Name, Dir: part.ImportPath, NameOf: func(path string) string { return names[path] }, Walks: generic, Clocks: generic && own}
		if own {
			source.Dir = dir
		}
		weaving.Go(func() (err error) {
			all[i], err = weavePart(part, source, texts, own)
			return err
		})
	}
	err = weaving.Wait()
	return slices.DeleteFunc(all, func(w woven) bool { return len(w.files) == 0 }), left, err
}

// weavePart reads a file from texts, if its path is there.
func weavePart(part gotest.Part, source weave.Package, texts map[string]string, own bool) (woven, error) {
	source.Files = map[string]string{}
	for _, name := range part.GoFiles {
		path := filepath.Join(part.Dir, name)
		text, found := texts[path]
		if !found {
			data, err := os.ReadFile(path)
			if err != nil {
				return woven{}, err
			}
			text = string(data)
		}
		source.Files[name] = text
	}
	files, helpers := source.Weave()
	w := woven{importPath: part.ImportPath, files: map[string]string{}, own: own}
	for name, text := range files {
		path := filepath.Join(part.Dir, name)
		if own {
			w.files[path], w.files[filepath.Join(part.Dir, helpersFile(part))] = text, helpers
		} else {
			w.files[name], w.files[addedFile] = "//line "+path+":1\n"+text, helpers
		}
	}
	return w, nil
}

func helpersFile(part gotest.Part) string {
	if strings.HasSuffix(part.Name, "_test") {
		return "zz_flakekit_points_test.go"
	}
	return "zz_flakekit_points.go"
}

func unwoven(what, why string) Misfit {
	return Misfit{Note: what + " is left as it is, since " + why + ": no goroutine is stalled in it, and no map or clock of its own is changed"}
}
