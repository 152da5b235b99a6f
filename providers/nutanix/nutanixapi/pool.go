package nutanixapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	networking "github.com/nutanix/ntnx-api-golang-clients/networking-go-client/v4/models/networking/v4/config"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/internal/uuids"
)

const (
	networkNamespace = "networking"
	sessionsPath     = "/config/load-balancer-sessions"
)

// pool is one read of a Flow load-balancer session.
type pool struct {
	client     *client
	session    *session
	port       int
	subnetVPCs map[string]string
	facts      providers.PoolFacts
}

// session holds a session both as the SDK reads it and as it came. An update
// replaces the whole, and the SDK's model would rewrite values that are newer
// than itself as "$UNKNOWN".
type session struct {
	id, etag string
	model    networking.LoadBalancerSession
	fields   map[string]json.RawMessage
}

// ReadPool implements [providers.Pools]. id is a session's UUID or its name.
func (c *Cloud) ReadPool(ctx context.Context, id string, port int32) (providers.Pool, error) {
	p, err := c.readPool(ctx, strings.TrimSpace(id), int(port))
	if err != nil {
		return nil, fmt.Errorf("load-balancer session %q: %w", id, err)
	}
	return p, nil
}

func (c *Cloud) readPool(ctx context.Context, id string, port int) (*pool, error) {
	extID, err := c.client.sessionID(ctx, id)
	if err != nil {
		return nil, err
	}
	p := &pool{client: c.client, port: port}
	if p.session, err = c.client.getSession(ctx, extID); err != nil {
		return nil, err
	}
	if p.port == 0 {
		if p.port, err = p.session.defaultPort(); err != nil {
			return nil, err
		}
	}
	p.facts = p.session.facts()
	p.subnetVPCs, err = c.subnetVPCs.covering(ctx, nil)
	return p, err
}

func (c *client) sessionID(ctx context.Context, id string) (string, error) {
	if uuids.Valid(id) {
		return strings.ToLower(id), nil
	}
	names, err := listV4(ctx, c, viewSession, networkNamespace, sessionsPath, func(entity json.RawMessage) (string, string) {
		listed := lenient[struct{ ExtID, Name string }](entity)
		return listed.ExtID, listed.Name
	})
	if err != nil {
		return "", err
	}
	var matches []string
	for extID, name := range names.items {
		if name == id {
			matches = append(matches, extID)
		}
	}
	if len(matches) != 1 {
		return "", fmt.Errorf("%d sessions that this user can see have that name; give the session's UUID", len(matches))
	}
	return matches[0], nil
}

func (c *client) getSession(ctx context.Context, extID string) (*session, error) {
	result, err := c.v4(ctx, networkNamespace, request{op: viewSession, method: http.MethodGet, path: sessionsPath + "/" + extID})
	if err != nil {
		return nil, err
	}
	s := &session{id: extID, etag: result.etag}
	entity := lenient[struct{ Data json.RawMessage }](result.body).Data
	if json.Unmarshal(entity, &s.model) != nil || json.Unmarshal(entity, &s.fields) != nil || s.model.VpcReference == nil {
		return nil, notFromPrism(viewSession)
	}
	if len(value(s.model.TargetsConfig).CategoryTargets) > 0 {
		return nil, errors.New("it picks its targets by category, so Flow fills it itself; take it out of the cloudhook config, or give it NIC targets")
	}
	return s, nil
}

func (s *session) targets() []networking.NicTarget { return value(s.model.TargetsConfig).NicTargets }

// defaultPort does not look at present targets, or keys would change with them.
func (s *session) defaultPort() (int, error) {
	ranges := value(s.model.Listener).PortRanges
	if len(ranges) != 1 || value(ranges[0].StartPort) != value(ranges[0].EndPort) {
		return 0, errors.New("its listener does not have exactly one port; set the pool's port")
	}
	return value(ranges[0].StartPort), nil
}

func memberKey(nicID string, port int) string {
	return strings.ToLower(nicID) + ":" + strconv.Itoa(port)
}

func keyOf(target networking.NicTarget) string {
	return memberKey(value(target.VirtualNicReference), value(target.Port))
}

func (p *pool) Facts() providers.PoolFacts { return p.facts }

func (s *session) facts() providers.PoolFacts {
	targets := s.targets()
	facts := providers.PoolFacts{Members: make([]providers.Member, len(targets)), HasHealthProbe: s.model.HealthCheckConfig != nil}
	for i, target := range targets {
		facts.Members[i].Key = keyOf(target)
	}
	return facts
}

// MembersFor picks the instance's first NIC in the session's VPC.
func (p *pool) MembersFor(instance *providers.Instance) ([]providers.Member, error) {
	vpc := *p.session.model.VpcReference
	for _, port := range instance.Interfaces {
		if port.ID != "" && strings.EqualFold(p.subnetVPCs[port.Subnet], vpc) {
			return []providers.Member{{Key: memberKey(port.ID, p.port), Instance: instance}}, nil
		}
	}
	return nil, fmt.Errorf("%w: the VM has no NIC in the session's VPC %s", providers.ErrUnsuitable, vpc)
}
