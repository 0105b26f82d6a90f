# A Godot game with one slot. Takes its port and compression mode from the environment.
extends SceneTree


func _initialize() -> void:
	var peer := NetworkedMultiplayerENet.new()
	peer.set_bind_ip("127.0.0.1")
	peer.compression_mode = int(OS.get_environment("COMPRESSION"))
	var port := int(OS.get_environment("PORT"))
	if peer.create_server(port, 1) != OK or peer.connect("peer_connected", self, "_joined") != OK:
		quit(1)
		return
	network_peer = peer
	printerr("port ", port)


func _joined(_id: int) -> void:
	printerr("event: a player joined")
