package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// Controller is a set of Kubernetes' own controllers.
type Controller string

// The sets.
const (
	GarbageCollector Controller = "garbage-collector"
	Namespaces       Controller = "namespace"
	Workloads        Controller = "workloads"
)

var all = []Controller{GarbageCollector, Namespaces, Workloads}

const (
	// Variable gives a list of controllers to the envtest of a suite that flakekit has built.
	Variable = "FLAKEKIT_CONTROLLERS"
	// ProgramVariable names kube-controller-manager.
	ProgramVariable = "TEST_ASSET_KUBE_CONTROLLER_MANAGER"
)

// set is what a Controller is made of.
type set struct {
	// names are kube-controller-manager's, in the form that all its versions take.
	names []string
	// watches are the resources that they watch once they have started.
	watches []string
}

// Without pvc-protection a deleted claim stays, since kube-apiserver gives each a finalizer.
var sets = map[Controller]set{
	GarbageCollector: {names: []string{"garbagecollector", "pvc-protection"}},
	Namespaces:       {[]string{"namespace", "pvc-protection"}, []string{"namespaces"}},
	Workloads: {
		[]string{"deployment", "replicaset", "statefulset", "daemonset", "job"},
		[]string{"deployments", "replicasets", "statefulsets", "daemonsets", "jobs", "pods", "nodes", "controllerrevisions"},
	},
}

// Parse reads a list that is separated by commas. It returns each controller once, in a fixed order.
func Parse(list string) ([]Controller, error) {
	var named []Controller
	for _, word := range strings.Split(strings.ToLower(list), ",") {
		word = strings.TrimSpace(word)
		known := slices.IndexFunc(all, func(c Controller) bool { return strings.TrimSuffix(string(c), "s") == strings.TrimSuffix(word, "s") })
		switch {
		case word == "":
		case word == "all":
			named = all
		case known < 0:
			return nil, fmt.Errorf("there is no controller %q: give %s, or all", word, Join(all))
		default:
			named = append(slices.Clip(named), all[known])
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(c Controller) bool { return !slices.Contains(named, c) }), nil
}

// Join returns a list that Parse reads.
func Join(controllers []Controller) string {
	var words []string
	for _, c := range controllers {
		words = append(words, string(c))
	}
	return strings.Join(words, ",")
}

// Lists returns each that Join can give for what Parse returns, but the empty one.
func Lists() (lists []string) {
	for _, c := range all {
		for _, list := range lists {
			lists = append(lists, list+","+string(c))
		}
		lists = append(lists, string(c))
	}
	return lists
}
