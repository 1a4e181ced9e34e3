package cluster

import "time"

// pod has the fields that the stand-in goes by.
type pod struct {
	Metadata metadata
	Spec     struct {
		NodeName, RestartPolicy    string
		SchedulingGates            []struct{}
		ReadinessGates             []struct{ ConditionType string }
		InitContainers, Containers []container
		Affinity                   struct {
			NodeAffinity struct {
				Required struct {
					NodeSelectorTerms []struct {
						MatchFields []struct {
							Operator string
							Values   []string
						}
					}
				} `json:"requiredDuringSchedulingIgnoredDuringExecution"`
			}
		}
	}
	Status podStatus
}

type container struct{ Name, Image, RestartPolicy string }

// Two of the restart policies.
const always, onFailure = "Always", "OnFailure"

type podStatus struct {
	Phase                 string            `json:"phase"`
	PodIP                 string            `json:"podIP,omitempty"`
	StartTime             string            `json:"startTime,omitempty"`
	Conditions            []condition       `json:"conditions"`
	InitContainerStatuses []containerStatus `json:"initContainerStatuses,omitempty"`
	ContainerStatuses     []containerStatus `json:"containerStatuses"`
}

type containerStatus struct {
	Name         string         `json:"name"`
	Image        string         `json:"image"`
	Ready        bool           `json:"ready"`
	Started      bool           `json:"started"`
	RestartCount int            `json:"restartCount"`
	State        containerState `json:"state"`
	LastState    containerState `json:"lastState"`
}

type containerState struct {
	Waiting    *waiting `json:"waiting,omitempty"`
	Running    *run     `json:"running,omitempty"`
	Terminated *run     `json:"terminated,omitempty"`
}

type waiting struct {
	Reason string `json:"reason"`
}

type run struct {
	StartedAt  string `json:"startedAt"`
	FinishedAt string `json:"finishedAt,omitempty"`
	Reason     string `json:"reason,omitempty"`
	ExitCode   int    `json:"exitCode,omitempty"`
}

func (p pod) path() string {
	return "/api/v1/namespaces/" + p.Metadata.Namespace + "/pods/" + p.Metadata.Name
}

func (p pod) hasEnded() bool { return p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded" }

// restartsIn reports whether a state ends the Pod's containers, and its policy starts them again.
func (p pod) restartsIn(state PodState) bool {
	policy := p.Spec.RestartPolicy
	return state == Failed && policy == onFailure || (state == Failed || state == Succeeded) && policy == always
}

// before returns what a container keeps of its present status.
func (p pod) before(c container) containerStatus {
	for _, statuses := range [][]containerStatus{p.Status.InitContainerStatuses, p.Status.ContainerStatuses} {
		for _, status := range statuses {
			if status.Name == c.Name {
				return containerStatus{RestartCount: status.RestartCount, LastState: status.LastState}
			}
		}
	}
	return containerStatus{}
}

func (p pod) passesGates() bool {
	for _, gate := range p.Spec.ReadinessGates {
		if !isTrue(p.Status.Conditions, gate.ConditionType) {
			return false
		}
	}
	return true
}

// wantedNode heeds only the affinity by which a DaemonSet names one.
func (p pod) wantedNode() string {
	for _, term := range p.Spec.Affinity.NodeAffinity.Required.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Operator == "In" && len(field.Values) > 0 {
				return field.Values[0]
			}
		}
	}
	return nodeName
}

// statusIn returns the patch for a state other than Pending. With restarts, containers that end are in a crash loop.
func (p pod) statusIn(state PodState, restarts bool, at time.Time) podStatus {
	now := at.UTC().Format(time.RFC3339)
	s := podStatus{Phase: "Running", PodIP: p.Status.PodIP, StartTime: p.Status.StartTime}
	if s.StartTime == "" {
		s.StartTime = now
	}
	completed := &run{StartedAt: s.StartTime, FinishedAt: now, Reason: "Completed"}
	var end *run
	switch state {
	case Succeeded:
		s.Phase, end = "Succeeded", completed
	case Failed:
		s.Phase, end = "Failed", &run{StartedAt: s.StartTime, FinishedAt: now, Reason: "Error", ExitCode: 1}
	}
	if restarts {
		s.Phase = "Running"
	}
	ready := map[bool]string{true: "True", false: "False"}[state == Ready]
	s.Conditions = []condition{{"ContainersReady", ready, now}, {"Ready", ready, now}}
	for _, name := range []string{"PodScheduled", "Initialized"} {
		if !isTrue(p.Status.Conditions, name) {
			s.Conditions = append(s.Conditions, condition{name, "True", now})
		}
	}
	statusOf := func(c container) containerStatus {
		status := p.before(c)
		status.Name, status.Image = c.Name, c.Image
		switch {
		case restarts:
			status.RestartCount++
			status.LastState = containerState{Terminated: end}
			status.State.Waiting = &waiting{"CrashLoopBackOff"}
		case end != nil:
			status.State.Terminated = end
		default:
			status.Started = true
			status.Ready = state == Ready
			status.State.Running = &run{StartedAt: s.StartTime}
		}
		return status
	}
	for _, c := range p.Spec.InitContainers {
		status := containerStatus{Name: c.Name, Image: c.Image, Ready: true, State: containerState{Terminated: completed}}
		if c.RestartPolicy == always { // It is a sidecar.
			status = statusOf(c)
		}
		s.InitContainerStatuses = append(s.InitContainerStatuses, status)
	}
	for _, c := range p.Spec.Containers {
		s.ContainerStatuses = append(s.ContainerStatuses, statusOf(c))
	}
	return s
}
