mock_provider "aws" {}

variables {
  nodes          = 4
  zones          = ["a", "b", "c", "d"]
  package        = { url = "https://packages.example/nephele.deb", sha256 = "abababababababababababababababababababababababababababababababab" }
  ssh_public_key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g test"
  client_cidrs   = ["192.0.2.0/24"]
  gateway_cidrs  = ["198.51.100.7/32"]
}

run "a_private_cluster_across_zones" {
  command = plan

  assert {
    condition     = [for host in output.cluster.hosts : host.zone] == ["a", "b", "a", "b", "c", "d"]
    error_message = "Two combiners and four nodes are not spread over the zones."
  }

  assert {
    condition     = alltrue([for host in aws_instance.host : !host.associate_public_ip_address && host.root_block_device[0].encrypted])
    error_message = "A host is public, or its root disk is not encrypted."
  }

  assert {
    condition     = alltrue([for name, disk in aws_ebs_volume.state : disk.encrypted && !disk.final_snapshot && disk.availability_zone == local.hosts[name].zone])
    error_message = "A state disk is not encrypted, gets a snapshot, or is in another zone than its host."
  }

  assert {
    condition     = toset([for rule in aws_security_group.role["node"].ingress : rule.from_port]) == toset([22, 7400])
    error_message = "A node has other ports open than SSH and its own."
  }

  assert {
    condition     = alltrue([for rule in aws_security_group.role["node"].ingress : alltrue([for source in rule.cidr_blocks : startswith(source, "10.74.") && endswith(source, "/32")])])
    error_message = "Others than the cluster and the gateway reach a node."
  }
}

run "no_gateway_unless_it_is_asked_for" {
  command = plan
  variables {
    gateway_cidrs = []
  }

  assert {
    condition     = length(aws_instance.gateway) == 0 && output.gateway == null
    error_message = "There is a gateway."
  }
}

run "too_few_nodes" {
  command = plan
  variables {
    threshold = 2
  }
  expect_failures = [var.nodes]
}

run "a_zone_with_more_than_t_nodes" {
  command = plan
  variables {
    nodes = 5
  }
  expect_failures = [var.zones]
}

run "a_zone_twice" {
  command = plan
  variables {
    zones = ["a", "b", "c", "a"]
  }
  expect_failures = [var.zones]
}

run "one_combiner" {
  command = plan
  variables {
    combiners = 1
  }
  expect_failures = [var.combiners]
}

run "a_url_with_a_secret" {
  command = plan
  variables {
    package = { url = "https://packages.example/nephele.deb?token=1", sha256 = "abababababababababababababababababababababababababababababababab" }
  }
  expect_failures = [var.package]
}

run "a_private_key" {
  command = plan
  variables {
    ssh_public_key = "not a public key"
  }
  expect_failures = [var.ssh_public_key]
}
