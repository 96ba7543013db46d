# A way in for an administrator who has no VPN. It only passes connections on.

resource "azurerm_subnet" "edge" {
  count                = local.has_gateway ? 1 : 0
  name                 = "edge"
  resource_group_name  = azurerm_resource_group.this.name
  virtual_network_name = azurerm_virtual_network.this.name
  address_prefixes     = [local.edge_subnet]
}

resource "azurerm_subnet_network_security_group_association" "edge" {
  count                     = local.has_gateway ? 1 : 0
  subnet_id                 = azurerm_subnet.edge[0].id
  network_security_group_id = azurerm_network_security_group.role["gateway"].id
}

resource "azurerm_public_ip" "gateway" {
  count               = local.has_gateway ? 1 : 0
  name                = "${var.name}-gateway"
  allocation_method   = "Static"
  sku                 = "Standard"
  location            = var.location
  resource_group_name = azurerm_resource_group.this.name
  tags                = var.tags
}

resource "azurerm_network_interface" "gateway" {
  count               = local.has_gateway ? 1 : 0
  name                = "${var.name}-gateway"
  location            = var.location
  resource_group_name = azurerm_resource_group.this.name
  tags                = var.tags

  ip_configuration {
    name                          = "public"
    subnet_id                     = azurerm_subnet.edge[0].id
    private_ip_address_allocation = "Static"
    private_ip_address            = local.gateway_address
    public_ip_address_id          = azurerm_public_ip.gateway[0].id
  }
}

resource "azurerm_linux_virtual_machine" "gateway" {
  count                 = local.has_gateway ? 1 : 0
  name                  = "${var.name}-gateway"
  size                  = var.combiner_size
  network_interface_ids = [azurerm_network_interface.gateway[0].id]
  admin_username        = local.user
  depends_on            = [azurerm_subnet_network_security_group_association.edge]
  location              = var.location
  resource_group_name   = azurerm_resource_group.this.name
  tags                  = var.tags

  admin_ssh_key {
    username   = local.user
    public_key = trimspace(var.ssh_public_key)
  }

  source_image_reference {
    publisher = "Debian"
    offer     = "debian-12"
    sku       = "12-gen2"
    version   = "latest"
  }

  os_disk {
    caching                = "ReadWrite"
    storage_account_type   = "StandardSSD_LRS"
    disk_encryption_set_id = var.disk_encryption_set_id
  }
}

output "gateway" {
  description = "The gateway as ssh names it, or null."
  value       = local.has_gateway ? "${local.user}@${azurerm_public_ip.gateway[0].ip_address}" : null
}
