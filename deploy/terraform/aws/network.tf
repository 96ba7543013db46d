resource "aws_vpc" "this" {
  cidr_block = var.network
  tags       = merge(var.tags, { Name = var.name })
}

# The way out, for packages and the time. Signing does not depend on it.

resource "aws_internet_gateway" "this" {
  vpc_id = aws_vpc.this.id
  tags   = var.tags
}

resource "aws_subnet" "edge" {
  vpc_id            = aws_vpc.this.id
  cidr_block        = local.edge_subnet
  availability_zone = var.zones[0]
  tags              = merge(var.tags, { Name = "${var.name}-edge" })
}

resource "aws_route_table" "edge" {
  vpc_id = aws_vpc.this.id
  tags   = var.tags
}

resource "aws_route" "edge" {
  route_table_id         = aws_route_table.edge.id
  destination_cidr_block = "0.0.0.0/0"
  gateway_id             = aws_internet_gateway.this.id
}

resource "aws_route_table_association" "edge" {
  subnet_id      = aws_subnet.edge.id
  route_table_id = aws_route_table.edge.id
}

resource "aws_eip" "nat" {
  domain = "vpc"
  tags   = var.tags
}

resource "aws_nat_gateway" "this" {
  allocation_id = aws_eip.nat.id
  subnet_id     = aws_subnet.edge.id
  private_ip    = cidrhost(local.edge_subnet, 9)
  tags          = var.tags
  depends_on    = [aws_route.edge, aws_route_table_association.edge]
}

# The zones, which have no public addresses.

resource "aws_subnet" "zone" {
  for_each          = local.zone_subnets
  vpc_id            = aws_vpc.this.id
  cidr_block        = each.value
  availability_zone = each.key
  tags              = merge(var.tags, { Name = "${var.name}-${each.key}" })
}

resource "aws_route_table" "zones" {
  vpc_id = aws_vpc.this.id
  tags   = var.tags
}

resource "aws_route" "out" {
  route_table_id         = aws_route_table.zones.id
  destination_cidr_block = "0.0.0.0/0"
  nat_gateway_id         = aws_nat_gateway.this.id
}

resource "aws_route_table_association" "zone" {
  for_each       = aws_subnet.zone
  subnet_id      = each.value.id
  route_table_id = aws_route_table.zones.id
}

resource "aws_security_group" "role" {
  for_each    = local.admitted
  name        = "${var.name}-${each.key}"
  description = "Nephele ${each.key}s"
  vpc_id      = aws_vpc.this.id
  tags        = var.tags

  dynamic "ingress" {
    for_each = { for port, sources in each.value : port => sources if length(sources) > 0 }
    content {
      protocol    = "tcp"
      from_port   = ingress.key
      to_port     = ingress.key
      cidr_blocks = ingress.value
    }
  }

  egress {
    protocol    = "tcp"
    from_port   = local.ports.node
    to_port     = local.ports.node
    cidr_blocks = [var.network]
  }

  dynamic "egress" {
    for_each = { 80 = "tcp", 443 = "tcp", 123 = "udp" }
    content {
      protocol    = egress.value
      from_port   = egress.key
      to_port     = egress.key
      cidr_blocks = ["0.0.0.0/0"]
    }
  }
}

output "vpc_id" {
  description = "For peering, or for the clients' own machines."
  value       = aws_vpc.this.id
}

output "subnet_ids" {
  description = "The private subnet of each zone."
  value       = { for zone, subnet in aws_subnet.zone : zone => subnet.id }
}

output "route_table_id" {
  description = "The zones' routes, to which a peering or a VPN adds its own."
  value       = aws_route_table.zones.id
}
