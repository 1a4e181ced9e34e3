package result

// Campaign says what is repeated, and how. It is stored in the report. Shards
// belong together if their campaigns are equal.
type Campaign struct {
	// Packages are go package patterns. The default is the package in Config.Dir.
	Packages []string `json:"packages,omitempty"`
	// Exec is a shell command to repeat in place of Packages. Only its exit
	// status counts.
	Exec string `json:"exec,omitempty"`
	// Args are flags for the test binaries, such as -test.run=X.
	Args []string `json:"args,omitempty"`
	// Env holds NAME=VALUE entries. {dir} in a value is the run's own folder.
	Env []string `json:"env,omitempty"`
	// Runs is the number of runs over all shards. One run is each package once.
	// The default is 100, or no limit if Config.Duration is set.
	Runs int `json:"runs,omitempty"`

	// Tags are build tags, separated by commas.
	Tags string `json:"tags,omitempty"`
	// Race builds with the race detector.
	Race bool `json:"race,omitempty"`
	// Shuffle randomises the order of Go tests and of all Ginkgo specs.
	Shuffle bool `json:"shuffle,omitempty"`
	// Seed is every run's seed for Ginkgo and Shuffle. With 0, each draws its own.
	Seed int64 `json:"seed,omitempty"`
	// Procs above 1 spreads each Ginkgo v2 suite over processes, as ginkgo -p does.
	Procs int `json:"procs,omitempty"`
	// UseCluster leaves KUBECONFIG and the like as they are.
	UseCluster bool `json:"useCluster,omitempty"`
	// FreshServers has each run start its own kube-apiserver and etcd. Only the flakekit command lends warm
	// ones, so other callers of Run get new servers in any case.
	FreshServers bool `json:"freshServers,omitempty"`
	// Controllers lists those of Kubernetes' own that each envtest gets, separated by commas: garbage-collector, namespace,
	// workloads, or all.
	Controllers string `json:"controllers,omitempty"`
	// CPUs confines all runs together to that many processors. 0 is no limit.
	CPUs int `json:"cpus,omitempty"`
	// Load is a number of busy loops to run beside the tests.
	Load int `json:"load,omitempty"`
	// Inject holds faults to run under, each as FAULT[,KEY=VALUE...]; see flakekit
	// run --help. Chance follows each run's seed.
	Inject []string `json:"inject,omitempty"`
	// Trace records every request to an API server in trace.jsonl, in the run's folder.
	Trace bool `json:"trace,omitempty"`
	// Name tells this campaign from another of the same code and settings.
	Name string `json:"name,omitempty"`
}
